package importer

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// proxy is a frontend, a backend, or a listen section, which is both.
type proxy struct {
	head                  line
	name                  string
	isFrontend, isBackend bool
	http, disabled, used  bool
	// stats is the line that turns on the statistics page, if there is one.
	stats    *line
	timeouts map[string]timeout
	// forwardFor is the header that gets the client's address, and ifNone keeps one that is there.
	forwardFor string
	ifNone     bool

	binds          []*bind
	acls           map[string]*acl
	rules          [phaseCount][]*rule
	defaultBackend *rule

	pool
}

type timeout struct {
	time.Duration
	line line
}

var (
	needlessKeywords = set("description id guid backlog fullconn http-reuse hash-type log-tag enabled bind-process")
	needlessOptions  = set(`httplog tcplog httpslog dontlognull redispatch http-server-close http-keep-alive httpclose forceclose log-health-checks
		clitcpka srvtcpka tcpka splice-auto splice-request splice-response contstats socket-stats logasap log-separate-errors
		tcp-smart-accept tcp-smart-connect http-use-htx prefer-last-server allbackups`)

	// hints has the keywords that keep nobody out. Any that is unknown may be a guard.
	hints = func() map[string]string {
		all := map[string]string{
			"log": "see accessLog and syslogAddress", "log-format": "see syslogFormat", "capture": "see captureHttpRequestHeaders",
			"compression": "see compression", "errorfile": "only the pages for 503 and 404 can be replaced; see errorFile503",
			"maxconn": "there is one limit for all ports; see connectionLimit", "unique-id-format": "see uniqueIdFormat", "unique-id-header": "see uniqueIdHeader",
			"stick-table": "there are no stick tables; see rateLimit, and balance: source", "stick": "there are no stick tables; see balance: source",
			"retries": "a failed connection is always tried again on another address", "retry-on": "see retry",
			"tcp-check": "the check only connects", "external-check": "the check only connects",
		}
		for keyword := range set(`errorfiles errorloc errorloc302 errorloc303 http-error error-log-format log-format-sd log-steps email-alert declare
			monitor source dispatch transparent use-server server-template load-server-state-from-file server-state-file-name grace persist
			force-persist ignore-persist dynamic-cookie-key http-send-name-header max-keep-alive-queue hash-balance-factor appsession rate-limit
			clitcpka-cnt clitcpka-idle clitcpka-intvl srvtcpka-cnt srvtcpka-idle srvtcpka-intvl use-fcgi-app
			reqadd reqrep reqirep rspadd rsprep rspirep rspdel rspidel reqallow reqiallow reqpass reqipass`) {
			all[keyword] = noEquivalent
		}
		return all
	}()

	oldTimeouts = map[string]string{"contimeout": "connect", "clitimeout": "client", "srvtimeout": "server"}
)

func (im *importer) readProxy(head line, body []line) error {
	p := &proxy{
		head: head, name: head.word(1), isFrontend: head.word(0) != "backend", isBackend: head.word(0) != "frontend",
		timeouts: map[string]timeout{}, acls: map[string]*acl{},
	}
	switch {
	case p.name == "":
		return &Error{head.number, "the section has no name"}
	case p.isBackend && im.backends[p.name] != nil:
		return &Error{head.number, fmt.Sprintf("there is already a backend named %.40q", p.name)}
	case p.isBackend:
		im.backends[p.name] = p
	}
	im.proxies = append(im.proxies, p)
	if p.isFrontend && head.word(2) != "" { // as before HAProxy 1.6
		im.readBind(p, line{head.number, head.words[1:]})
	}
	for _, l := range body {
		if l.word(0) == "acl" {
			im.readACL(p, l)
		}
	}
	for _, l := range body {
		if !im.readPool(&p.pool, l) && !im.readRule(p, l) {
			im.readSetting(p, l)
		}
	}
	return nil
}

func (im *importer) readSetting(p *proxy, l line) {
	switch keyword := l.word(0); {
	case keyword == "acl":
	case keyword == "mode" && (l.word(1) == "http" || l.word(1) == "tcp"):
		p.http = l.word(1) == "http"
	case keyword == "mode":
		p.disabled = true
		im.skip(l, "the router has no such mode, so the section is left out")
	case keyword == "disabled":
		p.disabled = true
	case keyword == "bind":
		im.readBind(p, l)
	case keyword == "timeout":
		im.readTimeout(p, l, l.word(1), l.word(2))
	case oldTimeouts[keyword] != "":
		im.readTimeout(p, l, oldTimeouts[keyword], l.word(1))
	case keyword == "option" && l.word(1) == "forwardfor":
		im.readForwardFor(p, l)
	case keyword == "no" && l.word(2) == "forwardfor":
		p.forwardFor = ""
	case needlessKeywords[keyword], keyword == "option" && needlessOptions[l.word(1)], keyword == "log" && l.word(1) == "global", keyword == "no":
		im.needless[l.number] = true
	case keyword == "option" && strings.HasSuffix(l.word(1), "chk"), keyword == "option" && strings.HasSuffix(l.word(1), "-check"):
		im.skip(l, "the check only connects")
	case keyword == "option", keyword == "filter" && (l.word(1) == "compression" || l.word(1) == "cache" || l.word(1) == "trace"):
		im.skip(l, noEquivalent)
	case keyword == "stats":
		p.stats = &l
		im.skip(l, "the status page is on the stats port")
	case hints[keyword] != "":
		im.skip(l, "%s", hints[keyword])
	default:
		p.rules[onConnection] = append(p.rules[onConnection], &rule{line: l, action: unknownGuard})
		im.skip(l, "it has no equivalent, and may keep somebody out")
	}
}

func (im *importer) readForwardFor(p *proxy, l line) {
	p.forwardFor, p.ifNone = "X-Forwarded-For", false
	for i := 2; i < len(l.words); i++ {
		switch l.word(i) {
		case "if-none":
			p.ifNone = true
		case "header":
			i++
			p.forwardFor = l.word(i)
		case "except":
			i++
			im.skip(l, "except is left out; see trustedProxies")
		}
	}
}

var (
	timeText  = regexp.MustCompile(`^(\d{1,10})(us|ms|s|m|h|d)?$`)
	timeUnits = map[string]time.Duration{"us": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
	// sharedTimeouts are those of which the router has one for all routes.
	sharedTimeouts = map[string]string{
		"connect": "connectTimeout", "client": "clientTimeout", "http-request": "headTimeout", "http-keep-alive": "keepAliveTimeout",
		"client-fin": "clientFinTimeout", "server-fin": "serverFinTimeout",
	}
)

// longest is the most that either program takes, and stands for no limit.
const longest = math.MaxInt32 * time.Millisecond

func parseTime(text string) (time.Duration, bool) {
	m := timeText.FindStringSubmatch(text)
	if m == nil {
		return 0, false
	}
	n, _ := strconv.ParseInt(m[1], 10, 64) // it has ten digits at most
	unit := timeUnits[cmp.Or(m[2], "ms")]
	if n == 0 || time.Duration(n) > longest/unit {
		return longest, true
	}
	return max(time.Duration(n)*unit, time.Millisecond), true
}

// formatTime uses the largest unit that divides the time.
func formatTime(d time.Duration) string {
	for _, unit := range []string{"d", "h", "m", "s"} {
		if d%timeUnits[unit] == 0 {
			return fmt.Sprint(int64(d/timeUnits[unit]), unit)
		}
	}
	return fmt.Sprint(d.Milliseconds(), "ms")
}

func (im *importer) readTimeout(p *proxy, l line, name, value string) {
	switch d, ok := parseTime(value); {
	case !ok:
		im.skip(l, "expected a time such as 30s")
	case sharedTimeouts[name] == "" && name != "server" && name != "tunnel":
		im.skip(l, "the router has no such timeout of its own")
	default:
		p.timeouts[name] = timeout{d, l}
	}
}

// shareTimeouts takes the longest where sections differ.
func (im *importer) shareTimeouts() {
	for name, key := range sharedTimeouts {
		var all []timeout
		var most time.Duration
		for _, p := range im.proxies {
			ofBackend := name == "connect" || name == "server-fin"
			applies := ofBackend && p.isBackend || !ofBackend && p.isFrontend && (p.http || name == "client-fin")
			if t, given := p.timeouts[name]; given && applies && p.used {
				all, most = append(all, t), max(most, t.Duration)
				im.settings[key] = formatTime(most)
			}
		}
		for _, t := range all {
			if t.Duration != most {
				im.skip(t.line, "%s is one setting for all routes, and takes the longest, %s", key, formatTime(most))
			}
		}
	}
}
