// Package jwt admits requests whose bearer token an issuer has signed (RFC 7519).
package jwt

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	jose "github.com/go-jose/go-jose/v4"
	josejwt "github.com/go-jose/go-jose/v4/jwt"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Verifier needs a token that has not expired, from its issuer, for one of its audiences.
type Verifier struct {
	Issuer    string
	Audiences []string
	// KeysURL is empty if the issuer's discovery document names it.
	KeysURL string
	// Claims leads from a header, in lower case, to the claim that the pod gets in it.
	Claims map[string]string
	// Operator means that no tenant wrote it.
	Operator bool
}

// algorithms are those with a public key, so that no key can pass for a shared secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

const (
	// leeway allows for clocks that differ.
	leeway = 30 * time.Second
	// rememberFor is how long a token is trusted without another look at the keys.
	rememberFor = time.Minute
)

// Describe implements a filter.
func (v *Verifier) Describe() (name, text string) {
	return "JWT", fmt.Sprintf("from %s, for %s", v.Issuer, strings.Join(v.Audiences, " or "))
}

// Phase implements a filter.
func (*Verifier) Phase() filter.Phase { return filter.Login }

// Start implements [filter.Stateful].
func (v *Verifier) Start(state *filter.State) filter.Request {
	return &running{verifier: v, keys: filter.Keep[keySources](state).get(v, state.Env.Client(v.Operator))}
}

type running struct {
	verifier *Verifier
	keys     *keySource
	valid    filter.Cache[message.Fields]
}

var errNoToken = errors.New("no bearer token")

func (r *running) Request(f *filter.Flow) filter.Outcome {
	header, _ := f.Request.Fields.Last("authorization")
	scheme, token, _ := strings.Cut(header, " ")
	if token = message.TrimBlanks(token); token == "" || !message.EqualFold(scheme, "bearer") {
		f.Reply.Add("www-authenticate", "Bearer")
		return f.Refuse(record.CauseLogin, 401, errNoToken)
	}
	key := filter.DigestOf(token)
	claims, known := r.valid.Get(key, f.Start)
	if !known && !f.Dry {
		var life time.Duration
		var err error
		if claims, life, err = r.verify(token); errors.Is(err, errNoKeys) {
			return f.Refuse(record.CauseGuardFailed, 503, err)
		} else if err != nil {
			f.Reply.Add("www-authenticate", `Bearer error="invalid_token"`)
			return f.Refuse(record.CauseLogin, 401, err)
		}
		r.valid.Put(key, claims, f.Start.Add(min(life, rememberFor)))
	}
	f.SetOwn("authorization", header) // the pod must not read another line
	for name := range r.verifier.Claims {
		f.SetOwn(name)
	}
	for _, claim := range claims {
		f.SetOwn(claim.Name, claim.Value)
	}
	return filter.Outcome{}
}

// verify returns the pod's headers, and how long the token has left.
func (r *running) verify(text string) (headers message.Fields, life time.Duration, err error) {
	token, err := josejwt.ParseSigned(text, algorithms)
	if err != nil {
		return nil, 0, errors.New("the token is malformed, or not signed with a public key")
	}
	keys, err := r.keys.named(token.Headers[0].KeyID)
	if err != nil {
		return nil, 0, err
	}
	var standard josejwt.Claims
	var all map[string]json.RawMessage
	if !slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
		return (key.Algorithm == "" || key.Algorithm == token.Headers[0].Algorithm) && token.Claims(key.Key, &standard, &all) == nil
	}) {
		return nil, 0, errors.New("none of the issuer's keys has signed the token")
	}
	if standard.Expiry == nil {
		return nil, 0, errors.New("the token never expires")
	}
	v := r.verifier
	if err := standard.ValidateWithLeeway(josejwt.Expected{Issuer: v.Issuer, AnyAudience: v.Audiences}, leeway); err != nil {
		return nil, 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(v.Claims)) {
		if value, found := claim(all, v.Claims[name]); found {
			headers.Add(name, value)
		}
	}
	return headers, time.Until(standard.Expiry.Time()), nil
}

// claim returns a text as it is, a list of texts joined by commas, and all else as
// JSON. A name with dots that is no claim itself leads into an object.
func claim(claims map[string]json.RawMessage, name string) (string, bool) {
	raw, found := claims[name]
	if outer, rest, nested := strings.Cut(name, "."); !found && nested {
		var inner map[string]json.RawMessage
		if json.Unmarshal(claims[outer], &inner) == nil {
			return claim(inner, rest)
		}
	}
	var text string
	var list []string
	switch {
	case !found || string(raw) == "null":
		return "", false
	case json.Unmarshal(raw, &text) == nil:
		return text, true
	case json.Unmarshal(raw, &list) == nil:
		return strings.Join(list, ","), true
	}
	return string(raw), true
}

// Config is a check of JSON Web Tokens.
type Config struct {
	Issuer   string            `json:"issuer" required:"" doc:"What the token's iss must be."`
	Audience filter.Words      `json:"audience" required:"" doc:"The token's aud must have one of these."`
	Keys     string            `json:"keys,omitempty" doc:"The URL of the issuer's key set. By default its OpenID configuration names it."`
	Headers  map[string]string `json:"headers,omitempty" doc:"Headers for the pod, each with the claim that it holds, as in X-User: sub. A client cannot send them."`
}

// Build implements [filter.Config].
func (c *Config) Build(site *filter.Site) (table.Filter, error) {
	v := &Verifier{Issuer: c.Issuer, Audiences: c.Audience, KeysURL: c.Keys, Claims: map[string]string{}, Operator: site.Operator}
	if c.Issuer == "" || len(c.Audience) == 0 {
		return nil, errors.New("issuer and audience are required")
	}
	if address := cmp.Or(c.Keys, c.Issuer); filter.CheckURL(address) != nil || strings.Contains(address, "$") {
		return nil, errors.New("keys, or else issuer, must be an http:// or https:// URL")
	}
	for given, claim := range c.Headers {
		name, err := filter.HeaderName(given)
		if err != nil {
			return nil, fmt.Errorf("headers: %w", err)
		}
		v.Claims[name] = claim
	}
	return v, nil
}
