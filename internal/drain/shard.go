package drain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/zonerouter/zonerouter/internal/source/kube"
)

const (
	// maxTargets keeps the annotation, and a question about all of it, small.
	maxTargets   = 100
	pollInterval = 500 * time.Millisecond
	askTimeout   = 5 * time.Second
)

// Shard is the routers of one name in one namespace.
type Shard struct {
	client          *kube.Client
	namespace, name string
}

// FindShard takes an empty name if the namespace has routers of only one.
func FindShard(ctx context.Context, client *kube.Client, namespace, name string) (*Shard, error) {
	s := &Shard{client, namespace, name}
	byName, err := s.allRouters(ctx)
	names := slices.Sorted(maps.Keys(byName))
	switch {
	case err != nil:
		return nil, err
	case len(names) == 0:
		return nil, fmt.Errorf("the namespace %s has no router pod; name the routers' with --service-namespace", namespace)
	case name == "" && len(names) == 1:
		s.name = names[0]
	case byName[name] == nil:
		return nil, fmt.Errorf("choose the routers with --name; the namespace %s has %s", namespace, strings.Join(names, ", "))
	}
	return s, nil
}

func (s *Shard) allRouters(ctx context.Context) (map[string][]corev1.Pod, error) {
	pods, err := s.client.Pods(ctx, s.namespace, "")
	if err != nil {
		return nil, fmt.Errorf("cannot list the routers: %w", err)
	}
	byName := map[string][]corev1.Pod{}
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			if i := slices.IndexFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "ROUTER_SERVICE_NAME" }); i >= 0 {
				byName[container.Env[i].Value] = append(byName[container.Env[i].Value], pod)
				break
			}
		}
	}
	return byName, nil
}

func (s *Shard) path() string { return "/api/v1/namespaces/" + url.PathEscape(s.namespace) }

func (s *Shard) read(ctx context.Context) (*corev1.Namespace, []Target, error) {
	var home corev1.Namespace
	if err := s.client.Get(ctx, s.path(), &home); err != nil {
		return nil, nil, fmt.Errorf("cannot read the drains: %w", err)
	}
	targets, _ := parse(home.Annotations[annotation(s.name)]) // The routers ignore, and log, the same items.
	return &home, targets, nil
}

// Drained returns what is drained now.
func (s *Shard) Drained(ctx context.Context) ([]Target, error) {
	_, targets, err := s.read(ctx)
	return targets, err
}

// Drain records that targets are to get no new requests.
func (s *Shard) Drain(ctx context.Context, targets []Target) error {
	return s.change(ctx, func(all []Target) ([]Target, error) {
		for _, t := range targets {
			if !slices.Contains(all, t) {
				all = append(all, t)
			}
		}
		if len(all) > maxTargets {
			return nil, fmt.Errorf("at most %d zones and pods can be drained; undrain the pods that have gone", maxTargets)
		}
		return all, nil
	})
}

// Undrain takes targets off the record.
func (s *Shard) Undrain(ctx context.Context, targets []Target) error {
	return s.change(ctx, func(all []Target) ([]Target, error) {
		for _, t := range targets {
			if !slices.Contains(all, t) {
				return nil, fmt.Errorf(`%s is not drained; "zonerouter drain" lists what is`, t)
			}
		}
		return slices.DeleteFunc(all, func(t Target) bool { return slices.Contains(targets, t) }), nil
	})
}

func (s *Shard) change(ctx context.Context, edit func([]Target) ([]Target, error)) error {
	const maxTries = 10
	for try := 1; ; try++ {
		home, targets, err := s.read(ctx)
		if err == nil {
			targets, err = edit(targets)
		}
		if err != nil {
			return err
		}
		value := "null"
		if len(targets) > 0 {
			value = `"` + format(targets) + `"`
		}
		patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q, "annotations": {%q: %s}}}`, home.ResourceVersion, annotation(s.name), value)
		if err = s.client.Patch(ctx, s.path(), types.MergePatchType, patch); err == nil {
			return nil
		} else if !apierrors.IsConflict(err) || try == maxTries {
			return fmt.Errorf("cannot record the drains: %w", err)
		}
	}
}

// Survey is how the routers stand at one moment.
type Survey struct {
	// Routers counts those that run.
	Routers int
	// Waiting has a line for each thing that is not done yet.
	Waiting []string
	// Unknown are the targets of which no router has an endpoint.
	Unknown []Target
}

// Await asks the routers until each has the current drains and nothing in flight
// on targets, or until timeout. It shows progress each survey that falls short,
// and returns the last.
func (s *Shard) Await(ctx context.Context, targets []Target, timeout time.Duration, progress func(Survey)) (Survey, error) {
	deadline := time.Now().Add(timeout)
	// A request that chose its pod just before the change may not count yet, so
	// two surveys must agree.
	for agreed := 0; ; time.Sleep(pollInterval) {
		survey, err := s.survey(ctx, targets)
		if errors.Is(err, errUndrained) || ctx.Err() != nil {
			return survey, errors.Join(err, ctx.Err())
		} else if err != nil {
			survey.Waiting = []string{err.Error()}
		}
		if agreed++; len(survey.Waiting) > 0 {
			if time.Now().After(deadline) {
				return survey, nil
			}
			agreed = 0
			progress(survey)
		} else if agreed == 2 {
			return survey, nil
		}
	}
}

var errUndrained = errors.New("has been undrained meanwhile")

func (s *Shard) survey(ctx context.Context, targets []Target) (survey Survey, err error) {
	home, drained, err := s.read(ctx)
	if err != nil {
		return survey, err
	}
	for _, t := range targets {
		if !slices.Contains(drained, t) {
			return survey, fmt.Errorf("%s %w", t, errUndrained)
		}
	}
	byName, err := s.allRouters(ctx)
	if err != nil {
		return survey, err
	}
	// One that has yet to start reads the drains before it serves. One that is
	// stopping still has connections.
	pods := slices.DeleteFunc(byName[s.name], func(pod corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning && pod.Status.Phase != corev1.PodUnknown
	})
	question := path + "?" + url.Values{"revision": {revision(home, s.name)}, "targets": {format(targets)}}.Encode()
	answers, failures := make([][]Progress, len(pods)), make([]error, len(pods))
	var asking sync.WaitGroup
	for i := range pods {
		asking.Go(func() { answers[i], failures[i] = s.ask(ctx, &pods[i], question, len(targets)) })
	}
	asking.Wait()

	survey.Routers = len(pods)
	known := map[Target]bool{}
	for i, pod := range pods {
		wait := func(format string, args ...any) {
			survey.Waiting = append(survey.Waiting, "the router "+pod.Name+" "+fmt.Sprintf(format, args...))
		}
		if failures[i] != nil {
			wait("%v", failures[i])
		}
		for j, p := range answers[i] {
			known[targets[j]] = known[targets[j]] || p.Endpoints > 0
			if p.InFlight > 0 {
				wait("has %d in flight on %s", p.InFlight, targets[j])
			}
			if p.LastResort > 0 {
				wait("still uses %s for routes that have no other usable pod, %d in all", targets[j], p.LastResort)
			}
		}
	}
	if len(pods) > 0 {
		survey.Unknown = slices.DeleteFunc(slices.Clone(targets), func(t Target) bool { return known[t] })
	}
	return survey, nil
}

// ask words its error to follow the router's name.
func (s *Shard) ask(ctx context.Context, pod *corev1.Pod, question string, count int) (all []Progress, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	body, err := s.client.AskRouter(ctx, pod, question)
	switch {
	case apierrors.IsConflict(err):
		return nil, errors.New("has not seen the change; it needs ROUTER_SERVICE_NAMESPACE, and the right to watch Namespaces")
	case apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) || err == nil && (json.Unmarshal(body, &all) != nil || len(all) != count):
		return nil, errors.New("does not know drains; it is a stock router, or an older zonerouter")
	case err == nil:
		return all, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("did not answer within %s", askTimeout)
	}
	return nil, fmt.Errorf("did not answer: %w", err)
}
