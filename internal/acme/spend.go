package acme

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/zonerouter/zonerouter/internal/table"
)

// week is the span of a namespace's allowance, as of Let's Encrypt's limit for a domain.
const week = 7 * 24 * time.Hour

// errSpent is no failure of a host's: the namespace's own record tells of it.
var errSpent = errors.New("the namespace has used up its new hosts")

func chargeKey(s table.Subject) string { return s.Tenant + "/" + s.Host }

// fullUntil returns when a namespace may try a host, or zero if it may now.
func fullUntil(spent map[string]time.Time, limit int, s table.Subject) (until time.Time) {
	count := 0
	for key, at := range spent {
		switch lapses := at.Add(week); {
		case time.Until(lapses) <= 0:
		case key == chargeKey(s):
			return time.Time{}
		case count == 0:
			count, until = 1, lapses
		default:
			count, until = count+1, earlier(until, lapses)
		}
	}
	if count < limit {
		return time.Time{}
	}
	return until
}

func (b *Book) fullUntil(namespace string, s table.Subject) time.Time {
	return fullUntil(b.page(spentName(b.cfg.Directory, namespace)).Record.Spent, b.cfg.NewHosts, s)
}

// charge takes a host from a namespace's allowance, once a week for as long as it has no certificate.
func (m *Manager) charge(ctx context.Context, namespace string, s table.Subject) error {
	_, err := change(ctx, m.store, spentName(m.cfg.Directory, namespace), func(r *Record) (bool, error) {
		if !fullUntil(r.Spent, m.cfg.NewHosts, s).IsZero() {
			return false, errSpent
		}
		if time.Since(r.Spent[chargeKey(s)]) < week {
			return false, nil
		}
		spent := map[string]time.Time{}
		maps.Copy(spent, r.Spent)
		maps.DeleteFunc(spent, func(_ string, at time.Time) bool { return time.Since(at) >= week })
		spent[chargeKey(s)], r.Spent = time.Now(), spent
		return true, nil
	})
	return err
}
