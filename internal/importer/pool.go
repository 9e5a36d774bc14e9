package importer

import (
	"cmp"
	"encoding/json"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/settings/routespec"
)

// pool is a backend's servers, and how they are chosen and checked.
type pool struct {
	servers []server
	// defaults are the options of default-server so far.
	defaults             map[string]string
	balance, cookie      string
	httpCheck            bool
	checkPath, checkHost string
}

type server struct {
	line    line
	options map[string]string
}

func (s server) has(option string) bool {
	_, has := s.options[option]
	return has
}

var (
	// serverFlags are the options that take no value.
	serverFlags = set(`check backup ssl check-ssl disabled enabled send-proxy send-proxy-v2 send-proxy-v2-ssl send-proxy-v2-ssl-cn check-send-proxy
		agent-check non-stick stick tfo allow-0rtt ssl-reuse tls-tickets check-via-socks4 force-sslv3 force-tlsv10 force-tlsv11 force-tlsv12 force-tlsv13`)
	// sharedOptions are those that the router has once for all addresses of a route.
	sharedOptions = slices.Concat(checkOptions, strings.Fields("verify ca-file verifyhost sni send-proxy send-proxy-v2 maxconn slowstart"))
	checkOptions  = strings.Fields("inter rise fall port check-ssl check-sni")
	ownOptions    = set("check backup ssl disabled weight proto cookie id resolvers resolve-prefer resolve-opts init-addr alpn")
	cookieName    = regexp.MustCompile(`^[\w-]+$`)
	hostInCheck   = regexp.MustCompile(`(?i)\nhost: *(\S+)`)
	fixedText     = regexp.MustCompile(`^str\((.+)\)$`)
)

// readPool reports whether the line is about the pool.
func (im *importer) readPool(p *pool, l line) bool {
	switch keyword := l.word(0); {
	case keyword == "default-server":
		p.defaults = im.serverOptions(l, p.defaults, l.words[1:])
	case keyword == "server" && len(l.words) > 2:
		if s := (server{l, im.serverOptions(l, p.defaults, l.words[3:])}); !s.has("disabled") {
			p.servers = append(p.servers, s)
		}
	case keyword == "balance":
		if p.balance, _, _ = strings.Cut(strings.Replace(l.word(1), "static-rr", "roundrobin", 1), "("); !set("roundrobin leastconn source random")[p.balance] {
			p.balance = ""
			im.skip(l, "the router has no such algorithm, and takes roundrobin")
		}
	case keyword == "cookie" && slices.Contains(l.words, "insert") && cookieName.MatchString(l.word(1)):
		p.cookie = l.word(1)
	case keyword == "cookie":
		p.cookie = "SERVERID"
		im.skip(l, "the router sets a cookie of its own, SERVERID")
	case keyword == "option" && l.word(1) == "httpchk":
		if p.httpCheck = true; len(l.words) > 2 {
			im.setCheck(p, l, l.word(min(3, len(l.words)-1)))
		}
		if m := hostInCheck.FindStringSubmatch(strings.Join(l.words, " ")); m != nil {
			p.checkHost = m[1]
		}
	case keyword == "option" && (l.word(1) == "tcp-check" || strings.HasSuffix(l.word(1), "sql-check") || l.word(1) == "redis-check"):
		p.httpCheck = false
		return false
	case keyword == "http-check" && l.word(1) == "send":
		for i := 2; i < len(l.words); i += 2 {
			switch part := l.word(i); {
			case part == "uri":
				im.setCheck(p, l, l.word(i+1))
			case part == "hdr" && strings.EqualFold(l.word(i+1), "host"):
				i++
				p.checkHost = l.word(i + 1)
			case part != "meth" && part != "ver":
				im.skip(l, "a check sends only a path and a host")
			}
		}
	case keyword == "http-check":
		im.skip(l, "a check is one GET, which passes with any 2xx or 3xx")
	default:
		return false
	}
	return true
}

func (im *importer) setCheck(p *pool, l line, path string) {
	if _, err := grammar.ProbePath(path); err != nil {
		im.skip(l, "the check asks for / instead")
		path = "/"
	}
	p.checkPath = path
}

func (im *importer) serverOptions(l line, defaults map[string]string, words []string) map[string]string {
	options := map[string]string{}
	maps.Copy(options, defaults)
	for i := 0; i < len(words); i++ {
		option, value := words[i], ""
		if flag, off := strings.CutPrefix(strings.Replace(option, "enabled", "no-disabled", 1), "no-"); off {
			delete(options, flag)
			continue
		}
		if !serverFlags[option] {
			i++
			value = at(words, i)
		}
		if options[option] = value; !ownOptions[option] && !slices.Contains(sharedOptions, option) {
			im.skip(l, "%s is left out", option)
		}
	}
	return options
}

// target is a backend as the router has it.
type target struct {
	routespec.Backend
	verify    routespec.Verify
	sendProxy string
	// guard is set if using it would give away what HAProxy protects.
	guard *line
}

// target returns a backend for the clients of one port.
func (im *importer) target(p *proxy, port uint16, relayed bool) target {
	t := target{Backend: routespec.Backend{Balance: cmp.Or(p.balance, "roundrobin"), Annotations: map[string]string{}}}
	first := p.servers[max(0, slices.IndexFunc(p.servers, func(s server) bool { return s.has("check") }))]
	weighted := slices.ContainsFunc(p.servers, func(s server) bool {
		return s.options["weight"] == "0" || cmp.Or(s.options["weight"], "1") != cmp.Or(first.options["weight"], "1")
	})
	var secure *server
	for _, s := range p.servers {
		a := routespec.Address{Address: im.serverAddress(s, port)}
		switch {
		case s.has("ssl") && relayed:
			t.guard = &s.line
			im.skipGuard(s.line, "the router cannot add TLS to relayed bytes")
		case s.has("ssl"):
			a.Address = "https://" + a.Address
			if secure == nil || !im.verifyOf(s).InsecureSkipVerify {
				secure = &s
			}
		case s.options["proto"] == "h2" && !relayed:
			a.Address = "h2c://" + a.Address
		case s.has("proto") && s.options["proto"] != "h1":
			im.skip(s.line, "proto is left out")
		}
		if weight, err := strconv.ParseUint(cmp.Or(s.options["weight"], "1"), 10, 16); weighted && err == nil && weight != 1 {
			a.Weight = new(uint16(weight))
		}
		if s.has("backup") {
			t.Backup = append(t.Backup, a)
		} else {
			t.To = append(t.To, a)
		}
		for _, option := range sharedOptions {
			differs := s.has(option) != first.has(option) || s.options[option] != first.options[option]
			if differs && (s.has("check") || !slices.Contains(checkOptions, option)) {
				im.skip(s.line, "its %s differs from that of line %d, and a route has only one", option, first.line.number)
			}
		}
	}
	if t.To == nil {
		t.To, t.Backup = t.Backup, nil
	}
	if secure != nil {
		if t.verify = im.verifyOf(*secure); !t.verify.InsecureSkipVerify && t.verify.ServerName == "" {
			im.skip(secure.line, "the router also checks that the certificate is for the server's address; see serverName")
		}
	}
	if first.has("check") {
		t.Check = im.checkOf(p, first)
	}
	if first.has("send-proxy") {
		t.sendProxy = "v1"
	} else if first.has("send-proxy-v2") {
		t.sendProxy = "v2"
	}
	if first.has("maxconn") {
		t.Annotations["haproxy.router.openshift.io/pod-concurrent-connections"] = first.options["maxconn"]
	}
	if d, ok := parseTime(first.options["slowstart"]); ok && d != longest {
		t.Annotations["zonerouter.io/slow-start"] = formatTime(d)
	}
	return t
}

// serverAddress gives a server without a port the one that the client dialled.
func (im *importer) serverAddress(s server, dialled uint16) string {
	text := s.line.word(2)
	if path := strings.TrimPrefix(text, "unix@"); strings.HasPrefix(path, "/") {
		return "unix:" + path
	}
	host, port := splitAddress(text)
	if offset, err := strconv.Atoi(port); port == "" || err == nil && (port[0] == '+' || port[0] == '-') {
		port = strconv.Itoa(int(dialled) + offset)
	}
	ip, _ := netip.ParseAddr(strings.Replace(host, "localhost", "127.0.0.1", 1)) // a name is none of our addresses
	for _, p := range im.proxies {
		for _, b := range p.binds {
			everywhere := !b.address.IP.IsValid() || b.address.IP.IsUnspecified()
			if ip.IsValid() && port == strconv.Itoa(int(b.address.Port)) && (b.address.IP == ip || everywhere && ip.IsLoopback()) {
				im.skip(s.line, "the router never dials its own ports, so this server gets nothing; give its routes both listeners")
			}
		}
	}
	return net.JoinHostPort(host, port)
}

func (im *importer) verifyOf(s server) (v routespec.Verify) {
	v.InsecureSkipVerify = s.options["verify"] == "none" || im.skipVerify && !s.has("verify")
	if file := s.options["ca-file"]; file != "" && file != "@system-ca" && !v.InsecureSkipVerify {
		v.CA = pemFile(im.absolute(im.caBase, file))
	}
	if m := fixedText.FindStringSubmatch(s.options["sni"]); m != nil {
		v.ServerName = m[1]
	} else if s.has("sni") {
		im.skip(s.line, "sni is left out, since it is no fixed name; see serverName")
	}
	v.ServerName = cmp.Or(s.options["verifyhost"], v.ServerName)
	return v
}

func (im *importer) checkOf(p *proxy, s server) routespec.Check {
	c := routespec.Check{Interval: "2s"}
	if d, ok := parseTime(s.options["inter"]); ok {
		c.Interval = formatTime(d)
	}
	if p.httpCheck {
		c.Path, c.Host = cmp.Or(p.checkPath, "/"), p.checkHost
	}
	for option, count := range map[string]*json.Number{"rise": &c.Rise, "fall": &c.Fall} {
		if isNumber(s.options[option], 1, 100) {
			*count = json.Number(s.options[option])
		}
	}
	c.Port, _ = routespec.ParsePort(s.options["port"]) // without one, each address's own is checked
	if c.HTTPS = s.has("check-ssl") && !s.has("ssl"); c.HTTPS {
		c.Verify = im.verifyOf(s)
		c.ServerName = cmp.Or(s.options["check-sni"], c.ServerName)
	}
	return c
}
