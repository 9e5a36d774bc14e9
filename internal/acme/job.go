package acme

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"
	"sync"
	"time"

	protocol "github.com/mholt/acmez/v3/acme"
	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/pause"
)

const (
	// leaseTime is how long the work of a router that has died lies idle.
	leaseTime = 10 * time.Second
	// jobTimeout ends an attempt. Its order stays open for the next.
	jobTimeout = 5 * time.Minute
	// maxCause bounds the CA's words, which go into Events and logs.
	maxCause = 500
)

// job is one router's turn with a host's record.
type job struct {
	*Manager
	*want
	// lose ends the job, once its record could not be written.
	lose context.CancelCauseFunc

	entryMu sync.Mutex
	entry   Entry
}

func (j *job) record() Record {
	j.entryMu.Lock()
	defer j.entryMu.Unlock()
	return j.entry.Record
}

// save writes a change, and extends the lease unless that ends it.
func (j *job) save(ctx context.Context, edit func(*Record)) error {
	j.entryMu.Lock()
	defer j.entryMu.Unlock()
	next := j.entry
	next.Record.Lease = time.Now().Add(leaseTime)
	edit(&next.Record)
	// A write that was given up halfway might yet be made, and its version would be unknown.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaseTime/2)
	defer cancel()
	var err error
	if next.Version, err = j.store.Put(ctx, next); err != nil {
		j.lose(err)
		return err
	}
	j.entry = next
	return nil
}

// work does what is due for a host. Its error is the store's: what goes wrong with the CA is in the record.
func (m *Manager) work(life context.Context, t task) error {
	ordering := !t.Record.orderAt().After(time.Now())
	if ordering && t.chain == nil && t.payer != "" {
		if err := m.charge(life, t.payer, t.subject); err != nil {
			return err
		}
	}
	held, lose := context.WithCancelCause(life)
	defer lose(nil)
	j := &job{Manager: m, want: t.want, lose: lose, entry: t.Entry}
	if err := j.save(life, func(r *Record) { r.Directory, r.Tenant, r.Host = t.directory, t.subject.Tenant, t.subject.Host }); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(held, jobTimeout)
	var holding sync.WaitGroup
	holding.Go(func() {
		for pause.For(ctx, leaseTime/3) {
			_ = j.save(ctx, func(*Record) {}) // A failure ends ctx.
		}
	})
	outcome := j.advise
	if ordering {
		outcome = j.obtain
	}
	edit := outcome(ctx)
	cancel()
	holding.Wait()
	if life.Err() == nil && held.Err() != nil {
		return context.Cause(held)
	}
	return j.save(life, func(r *Record) {
		if r.Lease = time.Now(); life.Err() == nil { // Otherwise the next router takes it from here.
			edit(r)
		}
	})
}

// obtain returns what to make of the record: a new certificate, or a failure.
func (j *job) obtain(ctx context.Context) func(*Record) {
	var notBefore time.Time
	issue := j.order
	if j.directory == localDirectory {
		issue = j.signLocally
	}
	chain, key, err := issue(context.WithValue(ctx, retryAfterKey{}, &notBefore))
	if err == nil {
		err = finished(checkChain(chain, key, j.subject.Host))
	}
	return func(r *Record) {
		if err != nil {
			j.failed.Add(1)
			j.fail(r, err, notBefore)
			return
		}
		j.obtained.Add(1)
		leaf, _ := leafOf(chain) // It has been checked.
		*r = Record{Directory: r.Directory, Tenant: r.Tenant, Host: r.Host, Challenge: r.Challenge, Chain: chain, Key: key, Obtained: time.Now()}
		if r.schedule(leaf, leaf.NotAfter.Add(-lifetime(leaf)/3)); j.directory != localDirectory {
			r.AskAt = r.Obtained
		}
		j.log.Info("obtained a certificate", zap.String("host", r.Host), zap.String("from", r.Directory), zap.Time("expires", leaf.NotAfter))
	}
}

// finishedError is a failure after which an order cannot be taken up again.
type finishedError struct{ error }

func (e finishedError) Unwrap() error { return e.error }

func finished(err error) error {
	if err == nil {
		return nil
	}
	return finishedError{err}
}

// backOff returns the pause after so many failures in a row. The second try is
// prompt, as it takes the other challenge. No hour has more than five, which is
// Let's Encrypt's limit on failed validations.
func backOff(failures int) time.Duration {
	if failures <= 1 {
		return 2 * time.Second
	}
	return min(2*time.Minute<<(2*min(failures-2, 4)), 4*time.Hour)
}

func (j *job) fail(r *Record, err error, notBefore time.Time) {
	problem, refused := errors.AsType[protocol.Problem](err)
	_, over := errors.AsType[finishedError](err)
	// A CA that is away or busy keeps the order.
	if over || refused && problem.Status/100 == 4 && problem.Type != protocol.ProblemTypeRateLimited {
		if r.Order.Answer != "" {
			r.Challenge = j.challengeAfter(r.Challenge)
		}
		r.Order = Order{}
	}
	j.ca.forget(r.Tenant)

	cause := err.Error()
	if refused {
		cause = "the CA says " + strings.TrimPrefix(problem.Type, protocol.ProblemTypeNamespace) + ": " + problem.Detail
	}
	cause = strings.Join(strings.Fields(cause), " ")
	pause := backOff(r.Failure.Count + 1)
	if leaf, err := leafOf(r.Chain); err == nil && time.Until(leaf.NotAfter) > 0 {
		pause = min(pause, max(time.Until(leaf.NotAfter)/3, 15*time.Minute))
	}
	r.Failure = Failure{r.Failure.Count + 1, strings.ToValidUTF8(cause[:min(len(cause), maxCause)], ""), later(time.Now().Add(pause), notBefore)}
}

// askPause is for a CA that does not say when to ask again (RFC 9773, 4.3).
const askPause = 6 * time.Hour

func lifetime(leaf *x509.Certificate) time.Duration { return leaf.NotAfter.Sub(leaf.NotBefore) }

// schedule sets the time of renewal. Neither bad advice nor a wrong clock may
// have a certificate run out, or be replaced again and again.
func (r *Record) schedule(leaf *x509.Certificate, at time.Time) {
	life := lifetime(leaf)
	r.RenewAt = later(earlier(at, leaf.NotAfter.Add(-life/10)), r.Obtained.Add(min(life/4, time.Hour)))
}

// advise asks the CA when to renew. Without an answer the time stays as it is.
func (j *job) advise(ctx context.Context) func(*Record) {
	leaf, err := leafOf(j.record().Chain)
	if err != nil {
		return func(r *Record) { r.AskAt = time.Time{} }
	}
	advice, err := j.ca.client.GetRenewalInfo(ctx, leaf)
	return func(r *Record) {
		pause := askPause
		if advice.RetryAfter != nil {
			pause = min(max(time.Until(*advice.RetryAfter), time.Minute), 24*time.Hour)
		}
		r.AskAt = time.Now().Add(pause)
		switch start, end := advice.SuggestedWindow.Start, advice.SuggestedWindow.End; {
		case err != nil:
			j.log.Debug("the CA has no advice on renewal", zap.String("host", r.Host), zap.Error(err))
		case !start.Equal(r.Window[0]) || !end.Equal(r.Window[1]):
			r.Window = [2]time.Time{start, end}
			r.schedule(leaf, advice.SelectedTime)
			j.log.Info("the CA has advised when to renew", zap.String("host", r.Host), zap.Time("at", r.RenewAt))
		}
	}
}
