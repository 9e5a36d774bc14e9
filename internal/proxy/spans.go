package proxy

import (
	"github.com/zonerouter/zonerouter/internal/wire/message"
	"github.com/zonerouter/zonerouter/internal/wire/netio"
)

// attempt is roundTrip, of which a sampled trace learns the outcome.
func (x *exchange) attempt(private bool) (*message.Response, error) {
	if !x.Trace.Sampled() {
		return x.roundTrip(private)
	}
	if dropped := x.Trace.Open(); dropped != nil {
		dropped.End = x.answeredAt
	}
	resp, err := x.roundTrip(private)
	switch a := x.Trace.Open(); {
	case a == nil:
	case err != nil:
		a.Cause = causeOf(err)
	default:
		a.Status = resp.Status
	}
	x.answeredAt = netio.Now()
	return resp, err
}
