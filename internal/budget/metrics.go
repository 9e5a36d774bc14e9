package budget

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

type stats struct {
	limit, room, used atomic.Int64
	actions           [resources][actions]atomic.Uint64
}

var (
	limitMetric = prometheus.NewDesc("zonerouter_memory_limit_bytes",
		"The memory that the heap and the sockets keep within.", nil, nil)
	roomMetric = prometheus.NewDesc("zonerouter_memory_budget_bytes",
		"The part of the memory limit that traffic may take.", nil, nil)
	usedMetric = prometheus.NewDesc("zonerouter_memory_charged_bytes",
		"What traffic is charged now, socket queues included.", nil, nil)
	levelMetric = prometheus.NewDesc("zonerouter_memory_pressure",
		"How short memory is: 0 calm, 1 shrinking, 2 closing idle, 3 resetting, 4 refusing, 5 pausing, 6 exhausted.", nil, nil)
	actionsMetric = prometheus.NewDesc("zonerouter_overload_actions_total",
		"Connections and requests given up or refused because a resource was short.", []string{"resource", "action"}, nil)
	cappedMetric = prometheus.NewDesc("zonerouter_namespace_limit_refusals_total",
		"Connections and requests refused because their namespace was at its limit.", []string{"limit"}, nil)
)

// Describe implements [prometheus.Collector].
func (g *Governor) Describe(descriptions chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(g, descriptions)
}

// Collect implements [prometheus.Collector].
func (g *Governor) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int64) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value))
	}
	counter := func(d *prometheus.Desc, value *atomic.Uint64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(value.Load()), labels...)
	}
	gauge(limitMetric, g.stats.limit.Load())
	gauge(roomMetric, g.stats.room.Load())
	gauge(usedMetric, g.stats.used.Load())
	gauge(levelMetric, int64(process.level.Load()))
	for r := range resources {
		for a := range actions {
			counter(actionsMetric, &g.stats.actions[r][a], r.String(), a.String())
		}
	}
	counter(cappedMetric, &g.Connections.refused, "connections")
	counter(cappedMetric, &g.Requests.refused, "requests")
}
