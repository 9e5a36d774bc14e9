package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/zonerouter/zonerouter/internal/handoff"
	"github.com/zonerouter/zonerouter/internal/statedir"
	"github.com/zonerouter/zonerouter/internal/tickets"
)

// controlSocket is in the state folder.
const controlSocket = "control"

// legacy is what a process leaves to its successor, which is another release.
type legacy struct {
	Tickets tickets.Ring `json:"tickets,omitempty"`
	// SeesCluster means that a successor which does not has something wrong with
	// it, and must not hide that by starting from the saved state.
	SeesCluster bool `json:"seesCluster,omitempty"`
}

func (r *Router) inherited() (l legacy) {
	_ = json.Unmarshal(r.process.Legacy(), &l) // The first process has none.
	return l
}

type upgradeRequest struct {
	unasked bool
	outcome chan<- upgradeOutcome // nil unless somebody waits
}

type upgradeOutcome struct {
	pid int
	err error
}

type upgrades struct {
	// pending holds a wish that nobody waits for. A second one adds nothing to it.
	pending, awaited chan upgradeRequest
	// failed is the last attempt, if that has failed.
	failed *atomic.Pointer[upgradeRequest]
}

func newUpgrades() upgrades {
	return upgrades{make(chan upgradeRequest, 1), make(chan upgradeRequest), new(atomic.Pointer[upgradeRequest])}
}

func (u upgrades) ask(request upgradeRequest) {
	select {
	case u.pending <- request:
	default:
	}
}

// settingsAgree forgets the failure of an upgrade that only the config file called for.
func (u upgrades) settingsAgree() {
	if last := u.failed.Load(); last != nil && last.unasked {
		u.failed.CompareAndSwap(last, nil)
	}
}

// Upgrade has a new process take over, as SIGUSR2 does, once the router is ready.
// The outcome is logged.
func (r *Router) Upgrade() {
	if r.tenure.Err() != nil || r.stopping.Err() != nil {
		r.log.Warn("not upgrading, since this process is on its way out")
		return
	}
	r.upgrades.ask(upgradeRequest{})
}

// upgradeUntilStopped reports whether a new process has taken over.
func (r *Router) upgradeUntilStopped() (replaced bool) {
	for !replaced {
		var request upgradeRequest
		select {
		case <-r.stopping.Done():
			return false
		case request = <-r.upgrades.pending:
		case request = <-r.upgrades.awaited:
		}
		pid, err := r.upgrade(request.unasked)
		if replaced = err == nil; !replaced {
			r.upgrades.failed.Store(&request)
			r.log.Error("the upgrade has failed, so this process serves on", zap.Error(err))
		}
		if request.outcome != nil {
			request.outcome <- upgradeOutcome{pid, err}
		}
	}
	// The binary may have been replaced again meanwhile. The config file is the successor's to follow.
	if len(r.upgrades.pending) > 0 && !(<-r.upgrades.pending).unasked {
		r.process.Bequeath(handoff.UpgradeAgain)
	}
	return true
}

func (r *Router) upgrade(unasked bool) (pid int, err error) {
	began, s := time.Now(), r.settings.State
	r.log.Info("upgrading: starting a new process")
	if err := r.reproducible(); err != nil {
		return 0, err
	}
	r.saveState()
	text, err := json.Marshal(legacy{Tickets: r.tickets.Ring(), SeesCluster: r.cluster != nil && r.stale() == 0})
	if err != nil {
		return 0, err
	}
	if pid, err = r.process.Upgrade(r.stopping, handoff.Upgrade{Timeout: s.UpgradeTimeout, Legacy: text, Unasked: unasked}); err != nil {
		return 0, err
	}
	r.giveUp()
	r.log.Info("upgraded: the new process has taken over, and this one drains", zap.Int("pid", pid),
		zap.Duration("took", time.Since(began).Round(time.Millisecond)), zap.Duration("limit", s.UpgradeDrain))
	return pid, nil
}

// reproducible returns why a new process would serve less than this one does.
func (r *Router) reproducible() error {
	for _, path := range slices.Concat(r.settings.Manifests, []string{r.settings.File}) {
		if info, err := os.Stat(path); path == "-" || path == "/dev/stdin" || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			return fmt.Errorf("%q can be read only once, so a new process would lack its routes", path)
		}
	}
	if r.manifests != nil {
		for _, problem := range r.manifests.Problems() {
			if problem.Kept {
				return fmt.Errorf("a new process would lack what only this one remembers, so first mend %s: %s", problem.Origin, problem.Message)
			}
		}
	}
	return nil
}

// openControl lets "zonerouter upgrade" reach the router.
func (r *Router) openControl() {
	if r.state == nil || !r.process.Upgradable() {
		return
	}
	socket, err := r.process.ListenNet(handoff.Port{Network: "unix", Address: r.state.Path(controlSocket)})
	if err != nil {
		r.log.Warn(`"zonerouter upgrade" cannot reach this router, but SIGUSR2 can`, zap.Error(err))
		return
	}
	r.closeSidePorts = append(r.closeSidePorts, func() { socket.Close() })
	r.whileInCharge(func(ctx context.Context) {
		handoff.ServeControl(socket, func() (int, error) {
			outcome := make(chan upgradeOutcome, 1)
			select {
			case r.upgrades.awaited <- upgradeRequest{outcome: outcome}:
				o := <-outcome
				return o.pid, o.err
			case <-r.stopping.Done():
				return 0, errStopping
			case <-ctx.Done():
				return 0, errors.New("another upgrade came first; try again")
			}
		})
	})
}

// AskUpgrade upgrades the router that runs here with the same state folder, and
// returns the ID of its new process.
func AskUpgrade(ctx context.Context, config *Config) (pid int, err error) {
	state := statedir.At(config.settings.State.Dir)
	if state == nil {
		return 0, errors.New("give the router's --state-dir; one that has none is upgraded by SIGUSR2")
	}
	return handoff.AskUpgrade(ctx, state.Path(controlSocket))
}
