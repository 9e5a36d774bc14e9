package ingress

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/zonerouter/zonerouter/internal/compile"
	"github.com/zonerouter/zonerouter/internal/compile/status"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/object"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/verdict"
)

const (
	// eventPause keeps a cluster full of faults from flooding the API server.
	eventPause = 50 * time.Millisecond
	// eventRenewal is a little more than the hour for which Events are kept by default.
	eventRenewal = 65 * time.Minute
	// maxEvents is for each version of an Ingress.
	maxEvents = 5
)

// Poster sends a request to an API server.
type Poster interface {
	Write(ctx context.Context, method, path, contentType string, body []byte) error
}

// eventWriter says in Events what is wrong with each Ingress, and which certificates
// cannot be obtained for other kinds. An Event is named after its content, so many
// replicas make one.
type eventWriter struct {
	client Poster
	wake   chan struct{}

	mu sync.Mutex
	// faulty holds the verdicts that have something to tell, and unsent those that have yet to.
	faulty, unsent map[table.ID]*compile.Verdict
}

// NewEventWriter returns the writer of the Events about Ingresses.
func NewEventWriter(client Poster) status.Writer {
	return &eventWriter{client: client, wake: make(chan struct{}, 1), faulty: map[table.ID]*compile.Verdict{}, unsent: map[table.ID]*compile.Verdict{}}
}

func (*eventWriter) Seen(*object.Event) {}

func (w *eventWriter) SetVerdicts(updates []compile.Update) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range updates {
		if u.Verdict != nil && !u.Verdict.Direct && len(faultsOf(u.Verdict)) > 0 {
			w.faulty[u.ID], w.unsent[u.ID] = u.Verdict, u.Verdict
		} else {
			delete(w.faulty, u.ID)
			delete(w.unsent, u.ID)
		}
	}
	pause.Wake(w.wake)
}

func faultsOf(v *compile.Verdict) (faults []verdict.Refusal) {
	own := v.ID.Kind == string(Kind)
	if own && !v.Admitted {
		faults = append(faults, verdict.Refusal{Reason: v.Reason, Message: v.Message})
	}
	for _, w := range v.Warnings {
		if (own && w.Kind != verdict.Quirk && w.Kind != verdict.Awaited || w.Kind == verdict.NotObtained) && len(faults) < maxEvents {
			faults = append(faults, verdict.Refusal{Reason: verdict.Reason(w.Kind), Message: w.String()})
		}
	}
	return faults
}

func (w *eventWriter) Run(ctx context.Context) {
	renewal := time.NewTicker(eventRenewal)
	defer renewal.Stop()
	for {
		for v := w.next(); v != nil && ctx.Err() == nil; v = w.next() {
			w.send(ctx, v)
		}
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-renewal.C:
			w.mu.Lock()
			maps.Copy(w.unsent, w.faulty)
			w.mu.Unlock()
		}
	}
}

func (w *eventWriter) next() *compile.Verdict {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, v := range w.unsent {
		delete(w.unsent, id)
		return v
	}
	return nil
}

// send gives up at any failure, such as a missing right: the log has the same.
func (w *eventWriter) send(ctx context.Context, v *compile.Verdict) {
	kind, apiVersion := string(object.Route), "route.openshift.io/v1"
	if t := object.TypeOf(object.Kind(v.ID.Kind)); t != nil {
		kind, apiVersion = v.ID.Kind, t.APIVersions()[0]
	}
	for _, fault := range faultsOf(v) {
		digest, now := sha256.Sum256([]byte(v.UID+fault.Message)), metav1.Now()
		body, err := json.Marshal(&corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", strings.TrimRight(v.ID.Name[:min(len(v.ID.Name), 200)], ".-"), digest[:8])},
			InvolvedObject: corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: v.ID.Namespace, Name: v.ID.Name, UID: types.UID(v.UID)},
			Type:           corev1.EventTypeWarning, Reason: string(fault.Reason), Message: fault.Message,
			Source: corev1.EventSource{Component: "zonerouter"}, FirstTimestamp: now, LastTimestamp: now, Count: 1,
		})
		if err == nil {
			err = w.client.Write(ctx, http.MethodPost, "/api/v1/namespaces/"+v.ID.Namespace+"/events", "application/json", body)
		}
		pause.For(ctx, eventPause)
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return
		}
	}
}
