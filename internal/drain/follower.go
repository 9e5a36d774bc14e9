package drain

import (
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"slices"
	"sync"

	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"
)

// Follower keeps one router's drains in line with the cluster's, and reports on them.
type Follower struct {
	// Router is the router's name.
	Router string
	// Apply replaces the drains. They must be in force when it returns.
	Apply    func([]Target)
	Progress func(Target) Progress
	Log      *zap.Logger

	mu       sync.Mutex
	revision string
	targets  []Target
}

// Update takes each version of the routers' Namespace. The nil of one that has
// been deleted changes nothing.
func (f *Follower) Update(home *corev1.Namespace) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if home == nil || revision(home, f.Router) == f.revision {
		return
	}
	targets, err := parse(home.Annotations[annotation(f.Router)])
	if err != nil {
		f.Log.Warn("ignoring part of the Namespace's drains", zap.String("annotation", annotation(f.Router)), zap.Error(err))
	}
	if !slices.Equal(targets, f.targets) {
		f.Apply(targets)
		f.Log.Info("the cluster's drains have changed", zap.String("drained", format(targets)))
	}
	f.revision, f.targets = revision(home, f.Router), targets
}

// ServeHTTP gives the progress of each of ?targets, if ?revision is in force.
func (f *Follower) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	current := f.revision
	f.mu.Unlock()
	if current == "" || subtle.ConstantTimeCompare([]byte(r.FormValue("revision")), []byte(current)) == 0 {
		http.Error(w, "that revision of the drains is not in force", http.StatusConflict)
		return
	}
	targets, err := parse(r.FormValue("targets"))
	if err != nil || len(targets) > maxTargets {
		http.Error(w, "the targets are not valid", http.StatusBadRequest)
		return
	}
	all := []Progress{}
	for _, t := range targets {
		all = append(all, f.Progress(t))
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(all) // The caller sees any failure.
}
