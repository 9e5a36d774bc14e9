package acme

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	hostsMetric  = prometheus.NewDesc("zonerouter_acme_hosts", "Hosts whose certificates the router obtains, by state.", []string{"state"}, nil)
	ordersMetric = prometheus.NewDesc("zonerouter_acme_orders_total", "This router's attempts to get a certificate, by result.", []string{"result"}, nil)
)

// Describe implements [prometheus.Collector].
func (*Manager) Describe(to chan<- *prometheus.Desc) {
	to <- hostsMetric
	to <- ordersMetric
}

// Collect implements [prometheus.Collector].
func (m *Manager) Collect(to chan<- prometheus.Metric) {
	counts := map[string]float64{"valid": 0, "pending": 0, "failing": 0}
	m.wantsMu.Lock()
	for _, w := range m.wants {
		switch s := m.standing(w.directory, w.subject, slices.Min(slices.Collect(maps.Keys(w.payers)))); {
		case s.failure != "":
			counts["failing"]++
		case s.current:
			counts["valid"]++
		default:
			counts["pending"]++
		}
	}
	m.wantsMu.Unlock()
	for state, count := range counts {
		to <- prometheus.MustNewConstMetric(hostsMetric, prometheus.GaugeValue, count, state)
	}
	to <- prometheus.MustNewConstMetric(ordersMetric, prometheus.CounterValue, float64(m.obtained.Load()), "obtained")
	to <- prometheus.MustNewConstMetric(ordersMetric, prometheus.CounterValue, float64(m.failed.Load()), "failed")
}
