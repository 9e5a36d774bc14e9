// Package acme obtains and renews the certificates that routes ask for.
//
//	routes ─▶ verdicts ─▶ Manager ─▶ the CA
//	  ▲                      │
//	  └────── Book ◀────── Store: the state folder, or Secrets
//
// All that is known of a host is one [Record]: its certificate, its open order
// and its last failure. A record is only ever replaced on condition that it has
// not changed, so routers need no leader. The one whose write takes the record's
// lease does the work and saves each step, and another carries on from there if
// it dies. Every router follows all records in a [Book], from which it serves
// certificates and answers challenges.
package acme

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
)

// format is that of a [Record], which may gain fields.
const format = 1

// Record is a host's state, an account, the local CA, or what a namespace has spent.
type Record struct {
	Format int `json:"format"`
	// Directory names the CA.
	Directory string `json:"directory,omitempty"`
	Tenant    string `json:"tenant,omitempty"`
	Host      string `json:"host,omitempty"`

	// Chain and Key are PEM.
	Chain    string    `json:"chain,omitempty"`
	Key      string    `json:"key,omitempty"`
	Obtained time.Time `json:"obtained,omitzero"`
	RenewAt  time.Time `json:"renewAt,omitzero"`
	// Window is the CA's advice, from which RenewAt was drawn. AskAt is when to ask again.
	Window [2]time.Time `json:"window,omitzero"`
	AskAt  time.Time    `json:"askAt,omitzero"`

	// Lease is until when some router is at work on the host.
	Lease time.Time `json:"lease,omitzero"`
	Order Order     `json:"order,omitzero"`
	// Challenge is the type to try next.
	Challenge string  `json:"challenge,omitempty"`
	Failure   Failure `json:"failure,omitzero"`

	// Spent says when each new host was charged to the namespace.
	Spent map[string]time.Time `json:"spent,omitempty"`
}

// Order is one that is open at the CA.
type Order struct {
	URL string `json:"url"`
	// Key is that of the certificate to come.
	Key string `json:"key"`
	// Token and Answer are set while a challenge is to be answered.
	Token  string `json:"token,omitempty"`
	Answer string `json:"answer,omitempty"`
}

// Failure is how the attempts since the last success have ended.
type Failure struct {
	Count   int       `json:"count"`
	Cause   string    `json:"cause"`
	RetryAt time.Time `json:"retryAt"`
}

func (r *Record) subject() table.Subject { return table.Subject{Tenant: r.Tenant, Host: r.Host} }

// orderAt returns when to order a certificate.
func (r *Record) orderAt() time.Time {
	if r.Order.URL != "" {
		return r.Failure.RetryAt
	}
	return later(r.RenewAt, r.Failure.RetryAt)
}

// dueAt returns when there is work to do.
func (r *Record) dueAt() time.Time {
	due := r.orderAt()
	if !r.AskAt.IsZero() {
		due = earlier(due, r.AskAt)
	}
	return later(due, r.Lease)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// recordName is fit for a file and for a Secret. The parts make it unique.
func recordName(label string, parts ...string) string {
	digest := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	label = strings.Replace(label, "*", "wildcard", 1)
	return fmt.Sprintf("%s-%x", strings.TrimRight(label[:min(len(label), 120)], ".-"), digest[:8])
}

// The CA is part of a host's name, so that routers which disagree about it in a
// rollout do not keep replacing each other's certificates.
func hostName(directory string, s table.Subject) string {
	return recordName(s.Host, "host", directory, s.Tenant, s.Host)
}

func accountName(directory, tenant string) string {
	return recordName("account", "account", directory, tenant)
}

func spentName(directory, namespace string) string {
	return recordName("spent-"+namespace, "spent", directory, namespace)
}

// Entry is one version of a record. Without a Version there is no such record.
type Entry struct {
	Name, Version string
	Record        Record
	// Err says why it cannot be read. It is then left alone.
	Err error
}

// checked refuses a record that a later release has written.
func (e Entry) checked(place string) Entry {
	if e.Err == nil && e.Record.Format > format {
		e.Record, e.Err = Record{}, fmt.Errorf("%s is in format %d, and this release reads format %d", place, e.Record.Format, format)
	}
	return e
}

// errConflict means that another router has written first.
var errConflict = errors.New("the record has changed")

// Store keeps records.
type Store interface {
	List(ctx context.Context) ([]Entry, error)
	// Watch delivers every record and then every change, until ctx is done. The
	// first call of listed that has no error says that none is missing.
	Watch(ctx context.Context, deliver func([]Entry), listed func(error))
	Get(ctx context.Context, name string) (Entry, error)
	// Put and Delete act only if the record is still at that version.
	Put(ctx context.Context, e Entry) (version string, err error)
	Delete(ctx context.Context, e Entry) error
}

// change has edit work on the newest version of a record, and writes it if edit says so.
func change(ctx context.Context, store Store, name string, edit func(*Record) (write bool, err error)) (Record, error) {
	for {
		e, err := store.Get(ctx, name)
		if err != nil || e.Err != nil {
			return Record{}, errors.Join(err, e.Err)
		}
		if write, err := edit(&e.Record); !write || err != nil {
			return e.Record, err
		}
		if _, err = store.Put(ctx, e); !errors.Is(err, errConflict) || ctx.Err() != nil {
			return e.Record, err
		}
	}
}
