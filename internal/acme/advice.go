package acme

import (
	"context"
	"crypto/x509"
	"time"

	"go.uber.org/zap"
)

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
