package app

import (
	"github.com/zonerouter/zonerouter/internal/drain"
	"github.com/zonerouter/zonerouter/internal/upstream/pick"
)

// newDrainFollower hands the cluster's drains to the registry.
func (r *Router) newDrainFollower() *drain.Follower {
	return &drain.Follower{
		Router: r.settings.Cluster.Name, Log: r.log,
		Apply: func(targets []drain.Target) { r.registry.SetDrains(pick.DrainedByCluster, drainsOf(targets...)) },
		Progress: func(target drain.Target) drain.Progress {
			return drain.Progress(r.registry.DrainProgress(drainsOf(target)))
		},
	}
}

func drainsOf(targets ...drain.Target) (d pick.Drains) {
	for _, t := range targets {
		if t.Zone != "" {
			d.Zones = append(d.Zones, t.Zone)
		} else {
			d.Pods = append(d.Pods, pick.Pod{Namespace: t.Namespace, Name: t.Pod})
		}
	}
	return d
}
