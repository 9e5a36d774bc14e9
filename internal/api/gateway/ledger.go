package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The ledger says on which of their ports the routers serve each port of each
// Gateway. It is a ConfigMap in the routers' namespace, so they all agree, a port
// outlasts restarts, and no tenant can take another's by editing its own Service.

func ledgerKey(uid string, port uint16) string { return uid + "." + strconv.Itoa(int(port)) }

// parseEntry reads "PORT SECONDS", and returns zero for anything else.
func parseEntry(text string) (port uint16, given time.Time) {
	number, when, _ := strings.Cut(text, " ")
	n, err := strconv.ParseUint(number, 10, 16)
	seconds, err2 := strconv.ParseInt(when, 10, 64)
	if err != nil || err2 != nil {
		return 0, time.Time{}
	}
	return uint16(n), time.Unix(seconds, 0)
}

// ledgerGrace keeps a router from dropping the entry of a Gateway that it has not seen yet.
const ledgerGrace = 10 * time.Minute

// assign adds the entries that are missing, and reports whether there were any. It goes
// on after the port given last, so that one that has been freed rests for as long as can be.
func (c *ReporterConfig) assign(entries map[string]string, wanted []string, now time.Time) (changed bool, err error) {
	used, last, newest := map[uint16]bool{}, c.LastPort, time.Time{}
	for _, own := range c.Reserved {
		used[own.Port] = true
	}
	for key, text := range entries {
		port, given := parseEntry(text)
		if given.After(newest) || given.Equal(newest) && port > last {
			last, newest = port, given
		}
		if _, inUse := slices.BinarySearch(wanted, key); port == 0 || !inUse && now.Sub(given) > ledgerGrace {
			delete(entries, key)
		} else {
			used[port] = true
		}
	}
	for _, key := range wanted {
		for left := int(c.LastPort-c.FirstPort) + 1; entries[key] == ""; left-- {
			if left == 0 {
				return changed, fmt.Errorf("all of the ports from %d to %d are in use; see --gateway-ports", c.FirstPort, c.LastPort)
			}
			if last++; last < c.FirstPort || last > c.LastPort {
				last = c.FirstPort
			}
			if !used[last] {
				entries[key], used[last], changed = fmt.Sprintf("%d %d", last, now.Unix()), true, true
			}
		}
	}
	return changed, nil
}

// updateLedger gives every port of the Gateways an entry. The compiler hears of it as of any ConfigMap.
func (s *services) updateLedger(ctx context.Context) error {
	s.mu.Lock()
	var wanted []string
	for g := range maps.Values(s.wanted) {
		for _, o := range g.openings {
			wanted = append(wanted, ledgerKey(g.uid, o.port))
		}
	}
	s.mu.Unlock()
	slices.Sort(wanted)

	id := s.cfg.Ledger
	all := "/api/v1/namespaces/" + id.Namespace + "/configmaps"
	method, path := http.MethodPut, all+"/"+id.Name
	ledger := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: id.Name}, Data: map[string]string{}}
	if err := s.cfg.Client.Get(ctx, path, ledger); apierrors.IsNotFound(err) {
		method, path = http.MethodPost, all
	} else if err != nil {
		return err
	}
	changed, full := s.cfg.assign(ledger.Data, wanted, time.Now())
	if !changed {
		return full
	}
	body, err := json.Marshal(ledger)
	if err == nil {
		err = s.cfg.Client.Write(ctx, method, path, runtime.ContentTypeJSON, body)
	}
	if err != nil {
		return err
	}
	return full
}
