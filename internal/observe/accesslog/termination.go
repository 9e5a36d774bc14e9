package accesslog

import (
	"cmp"
	"errors"
	"os"

	"github.com/zonerouter/zonerouter/internal/record"
)

// terminations are HAProxy's letters for who ended an exchange, and in which
// phase. Where the second is missing, the record's phase gives it.
var terminations = [record.Causes]string{
	record.CauseNone:              "--",
	record.CauseEmptyConnection:   "CR",
	record.CauseBadProxyHeader:    "PR",
	record.CauseClientHandshake:   "CD",
	record.CauseBadRequest:        "P",
	record.CauseHeadTooLarge:      "PR",
	record.CauseClientTimeout:     "c",
	record.CauseClientAbort:       "C",
	record.CauseNoRoute:           "SC",
	record.CauseRedirect:          "LR",
	record.CauseClientCertificate: "PR",
	record.CauseAllowlist:         "PR",
	record.CauseRateLimit:         "PR",
	record.CauseMisdirected:       "PR",
	record.CauseHeadOverflow:      "P",
	record.CauseDottedServerName:  "CD",
	record.CauseFixedResponse:     "LR",
	record.CauseLogin:             "PR",
	record.CauseGuardFailed:       "PR",
	record.CauseBodyTooLarge:      "P",
	record.CauseLoop:              "PC",
	record.CauseOverloaded:        "R",
	record.CauseNamespaceLimit:    "R",
	record.CauseShed:              "R",
	record.CauseShedIdle:          "RR",
	record.CauseShutdown:          "K",
	record.CausePanic:             "I",
	record.CauseNoEndpoint:        "SC",
	record.CauseQueueTimeout:      "sQ",
	record.CauseConnectFailed:     "SC",
	record.CausePodHandshake:      "SC",
	record.CausePodUnreachable:    "S",
	record.CausePodClosed:         "S",
	record.CausePodTimeout:        "s",
	record.CauseBadResponse:       "P",
	record.CauseTunnelTimeout:     "cD",
}

var phaseLetters = [...]byte{
	record.PhaseRequest: 'R', record.PhaseQueue: 'Q', record.PhaseConnect: 'C',
	record.PhaseResponse: 'H', record.PhaseData: 'D', record.PhaseDone: 'D',
}

func appendTermination(dst []byte, v view) []byte {
	letters := terminations[v.Cause]
	if v.Cause == record.CauseConnectFailed && errors.Is(v.Err, os.ErrDeadlineExceeded) {
		letters = "sC"
	}
	if dst = append(dst, letters...); len(letters) == 1 {
		dst = append(dst, phaseLetters[v.Phase])
	}
	return dst
}

func appendCookieTermination(dst []byte, v view) []byte {
	return append(appendTermination(dst, v), cmp.Or(v.Cookie[0], '-'), cmp.Or(v.Cookie[1], '-'))
}
