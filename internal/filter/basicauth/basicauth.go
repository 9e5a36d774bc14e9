// Package basicauth asks for a name and a password (RFC 7617).
package basicauth

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/secret"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// Login admits the users. The pod gets the name in X-Forwarded-User, and no password.
type Login struct {
	Realm string
	Users Users
}

// Describe implements a filter.
func (l *Login) Describe() (name, text string) {
	return "basic auth", fmt.Sprintf("the realm %q; users: %d", l.Realm, len(l.Users))
}

// Phase implements a filter.
func (*Login) Phase() filter.Phase { return filter.Login }

// Start implements [filter.Stateful].
func (l *Login) Start(state *filter.State) filter.Request {
	r := &running{users: l.Users, memory: filter.Keep[memory](state), namespace: state.Owner.Namespace}
	r.challenge = `Basic realm="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(l.Realm) + `", charset="UTF-8"`
	for _, hash := range l.Users {
		r.decoy = max(r.decoy, hash)
	}
	return r
}

const (
	// maxCredentials bounds the work of the hashes whose cost grows with the password.
	maxCredentials = 512
	rememberFor    = 10 * time.Minute
)

// memory has the passwords that were right, and apart from them those that were
// wrong, so that guesses cannot push out the users.
type memory struct{ right, wrong filter.Cache[struct{}] }

type running struct {
	users                       Users
	namespace, challenge, decoy string
	*memory
}

var (
	errNoPassword    = errors.New("no name and password")
	errWrongPassword = errors.New("a wrong name or password")
)

func (r *running) Request(f *filter.Flow) filter.Outcome {
	user, err := r.check(f)
	switch {
	case errors.Is(err, errBusy):
		f.Reply.Add("retry-after", "1")
		return f.Refuse(record.CauseGuardFailed, 503, err)
	case err != nil:
		f.Reply.Add("www-authenticate", f.FieldValue(r.challenge))
		return f.Refuse(record.CauseLogin, 401, err)
	}
	f.SetOwn("authorization")
	f.SetOwn("x-forwarded-user", user)
	return filter.Outcome{}
}

func (r *running) check(f *filter.Flow) (user string, err error) {
	header, _ := f.Request.Fields.Last("authorization")
	scheme, encoded, _ := strings.Cut(header, " ")
	credentials, err := base64.StdEncoding.DecodeString(message.TrimBlanks(encoded))
	user, password, found := strings.Cut(string(credentials), ":")
	if err != nil || !found || !message.EqualFold(scheme, "basic") || len(credentials) > maxCredentials {
		return "", errNoPassword
	}
	// Explain must be no way to try passwords.
	if f.Dry {
		return user, nil
	}
	hash, known := r.users[user]
	hash = cmp.Or(hash, r.decoy) // so that an unknown name takes as long
	key := filter.DigestOf(hash, user, password)
	recall := func() (done bool) {
		_, right := r.right.Get(key, f.Start)
		_, wrong := r.wrong.Get(key, f.Start)
		if err = nil; !right || !known {
			err = errWrongPassword
		}
		return right || wrong
	}
	if recall() {
		return user, err
	}
	busy := inTurn(r.namespace, f.ClientAddr().Addr(), func() {
		if recall() { // a browser asks for many things at once
			return
		}
		outcomes := &r.wrong
		if matches(hash, password) {
			outcomes = &r.right
		}
		outcomes.Put(key, struct{}{}, netio.Now().Add(rememberFor))
		recall()
	})
	return user, cmp.Or(busy, err)
}

// Config is basic authentication.
type Config struct {
	Users secret.Value `json:"users" short:"" required:"" doc:"An htpasswd file. On a Route, the name of a Secret that has it under auth. In the config file, {file: PATH} or {env: NAME}."`
	Realm string       `json:"realm,omitempty" doc:"What browsers may show; Restricted by default."`
}

// Build implements [filter.Config].
func (c *Config) Build(site *filter.Site) (table.Filter, error) {
	text, err := site.Read(c.Users)
	if err != nil {
		return nil, fmt.Errorf("users: %w", err)
	}
	users, err := ParseUsers(text)
	if err != nil {
		return nil, fmt.Errorf("users: %w", err)
	}
	return &Login{cmp.Or(c.Realm, "Restricted"), users}, nil
}
