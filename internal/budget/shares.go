package budget

import (
	"maps"
	"slices"
)

// fairShare returns the largest share at which the demands fit into capacity,
// when each gets what it asks for up to that share (max-min fairness). If they
// all fit, none is beyond it.
func fairShare(demands []int64, capacity int64) int64 {
	slices.Sort(demands)
	for i, demand := range demands {
		if share := capacity / int64(len(demands)-i); demand > share {
			return share
		}
		capacity -= demand
	}
	if len(demands) == 0 {
		return capacity
	}
	return demands[len(demands)-1] + capacity
}

// excesses returns by how much each tenant is beyond its share, if it is.
// Namespaces share first, so that none gains by having many routes.
func excesses(usage map[Tenant]int64, capacity int64) map[Tenant]int64 {
	totals, routes := map[string]int64{}, map[string][]int64{}
	for tenant, used := range usage {
		totals[tenant.Namespace] += used
		routes[tenant.Namespace] = append(routes[tenant.Namespace], used)
	}
	namespaceShare := fairShare(slices.Collect(maps.Values(totals)), capacity)
	routeShares := map[string]int64{}
	for namespace, total := range totals {
		if total > namespaceShare {
			routeShares[namespace] = fairShare(routes[namespace], namespaceShare)
		}
	}
	over := map[Tenant]int64{}
	for tenant, used := range usage {
		if share, limited := routeShares[tenant.Namespace]; limited && used > share {
			over[tenant] = used - share
		}
	}
	return over
}
