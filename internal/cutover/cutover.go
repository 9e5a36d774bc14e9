// Package cutover moves an IngressController's pods to zonerouter, and back,
// one at a time. It keeps no state of its own: each step looks at the cluster,
// so a run that was interrupted can simply be repeated.
package cutover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/zonerouter/zonerouter/internal/install"
	"github.com/zonerouter/zonerouter/internal/install/swap"
	"github.com/zonerouter/zonerouter/internal/pause"
	"github.com/zonerouter/zonerouter/internal/source/kube"
)

const (
	pollInterval = time.Second
	// laterSoak is the most that a pod after the first is watched. By then a
	// load balancer has found it.
	laterSoak = 30 * time.Second
	// maxSickness is short, because a pod that is ready has clients.
	maxSickness = 30 * time.Second
	// stock is the revision of a pod that was not swapped.
	stock = ""
)

// Cutover acts on one IngressController.
type Cutover struct {
	Client     *kube.Client
	Controller string
	// Soak is how long the first pod must stay healthy.
	Soak time.Duration
	// Timeout limits each wait.
	Timeout time.Duration
	// Say reports a step.
	Say func(format string, args ...any)

	// healthy holds the operator's conditions that were good at the start.
	healthy map[string]string
}

// Forward has new pods swapped, and replaces one pod, or all. If the first pod
// of a revision fails, that pod and all new ones are stock again.
func (c *Cutover) Forward(ctx context.Context, to *install.Swapping, all bool) (err error) {
	if c.healthy, err = c.goodConditions(ctx); err != nil {
		return err
	}
	pods, err := c.pods(ctx)
	if err != nil {
		return err
	}
	if err := c.checkWhole(ctx, pods); err != nil {
		return err
	}
	if i := slices.IndexFunc(pods, hasRevision(to.Revision)); i >= 0 {
		if err = c.admit(ctx, to); err == nil {
			err = c.verify(ctx, pods[i].Name, 0)
		}
	} else if err = c.tryFirst(ctx, to); err != nil && ctx.Err() == nil {
		c.Say("Failed: %v", err)
		c.Say("Going back.")
		if undone := c.restore(ctx, hasRevision(to.Revision)); undone != nil {
			return fmt.Errorf("%w; going back failed too: %w", err, undone)
		}
		return fmt.Errorf("%w; new pods are stock ones again", err)
	}

	for err == nil {
		if pods, err = c.pods(ctx); err != nil {
			break
		}
		total := len(pods)
		switch left := slices.DeleteFunc(pods, hasRevision(to.Revision)); {
		case len(left) == 0:
			c.Say("Done: every pod of %s runs zonerouter, %d in all.", c.Controller, total)
			return nil
		case !all:
			c.Say("%d of %d pods run this zonerouter, and so will every pod that is made from now on. Repeat with --all for the rest, or give --back.", total-len(left), total)
			return nil
		default:
			err = c.advance(ctx, &left[0], to.Revision, min(c.Soak, laterSoak))
		}
	}
	return fmt.Errorf("%w; repeat the command to go on, or run: zonerouter switch %s --back", err, c.Controller)
}

func (c *Cutover) tryFirst(ctx context.Context, to *install.Swapping) error {
	if err := c.admit(ctx, to); err != nil {
		return err
	}
	pods, err := c.pods(ctx)
	if err != nil {
		return err
	}
	if len(pods) == 0 {
		return errors.New("the router pods have gone")
	}
	return c.advance(ctx, &pods[0], to.Revision, c.Soak)
}

func (c *Cutover) advance(ctx context.Context, old *corev1.Pod, revision string, soak time.Duration) error {
	name, err := c.replace(ctx, old, revision)
	if err != nil {
		return err
	}
	return c.verify(ctx, name, soak)
}

// Back makes every pod a stock one, and removes all that Forward added.
func (c *Cutover) Back(ctx context.Context) error {
	err := c.restore(ctx, func(pod corev1.Pod) bool { return pod.Labels[swap.Label] != stock })
	if err == nil {
		c.Say("Done: every pod of %s runs the stock router.", c.Controller)
	}
	return err
}

// restore ends the swapping, and replaces the chosen pods.
func (c *Cutover) restore(ctx context.Context, chosen func(corev1.Pod) bool) error {
	if _, err := c.deployment(ctx); err != nil {
		return err
	}
	if err := c.prune(ctx, nil); err != nil {
		return err
	}
	if err := c.awaitAdmission(ctx, stock); err != nil {
		return err
	}
	c.Say("New pods are stock ones.")
	for {
		pods, err := c.pods(ctx)
		i := slices.IndexFunc(pods, chosen)
		if err != nil || i < 0 {
			return err
		}
		if _, err := c.replace(ctx, &pods[i], stock); err != nil {
			return err
		}
	}
}

func hasRevision(revision string) func(corev1.Pod) bool {
	return func(pod corev1.Pod) bool { return pod.Labels[swap.Label] == revision }
}

// fatal is a failure that waiting cannot mend.
type fatal struct{ error }

// excused is a wait that does not count against the timeout.
type excused struct{ error }

// await calls try until it returns nil. It reports what it waits for, once that
// has lasted a while.
func (c *Cutover) await(ctx context.Context, limit time.Duration, try func() error) error {
	const quiet = 15 * time.Second
	deadline, spoke, said := time.Now().Add(limit), time.Now(), ""
	for {
		err := try()
		switch {
		case err == nil || errors.As(err, new(fatal)):
			return err
		case errors.As(err, new(excused)):
			deadline = time.Now().Add(limit)
		case time.Now().After(deadline):
			return fmt.Errorf("after %s, %w", limit, err)
		}
		if time.Since(spoke) > quiet && err.Error() != said {
			spoke, said = time.Now(), err.Error()
			c.Say("Waiting: %s.", said)
		}
		if !pause.For(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}
