package importer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/filter/redirect"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
)

// phase is a list of rules. HAProxy runs them in this order, whatever their order in the file.
type phase uint8

const (
	onConnection phase = iota
	onSession
	onContent
	onMonitor
	onRequest
	onRedirect
	onSwitch
	onResponse
	phaseCount
)

type action uint8

const (
	// accept skips the rest of its phase.
	accept action = iota
	deny
	challenge
	// unknownGuard cannot be carried over, and may keep somebody out.
	unknownGuard
	// answer is a redirect or a fixed response.
	answer
	useBackend
	setHeader
	addHeader
	deleteHeader
	rewritePath
	// change cannot be carried over, and alters what later rules see.
	change
)

type rule struct {
	line      line
	action    action
	condition condition
	status    int
	// name is that of the backend, the header or the realm.
	name, value string
	redirect    *redirect.Config
	respond     *respond.Config
	rewrite     *pathRewrite
	changes     subject
	// lost, if set, says why an answer cannot be carried over.
	lost error
}

var (
	phases = map[string]phase{
		"tcp-request connection": onConnection, "tcp-request session": onSession, "tcp-request content": onContent,
		"tcp-response content": onResponse, "http-request": onRequest, "http-response": onResponse, "http-after-response": onResponse,
	}
	// harmlessActions keep nobody out by themselves.
	harmlessActions = regexp.MustCompile(`^(capture|cache-(use|store)|(un)?set-var.*|track-sc.*|sc-.*|set-(log-level|nice|mark|tos|timeout|priority-.*|map|status|query|method)|` +
		`(add|del)-acl|del-map|early-hint|disable-l7-retry|wait-for-.*|do-resolve.*|strict-mode|replace-(header|value))$`)
	mapLookup = regexp.MustCompile(`^%\[([^\]]+?),map(?:_(str|beg|end|dom|sub|dir|reg))?\(([^,)]+)(?:,([^)]*))?\)\]$`)
)

// readRule reports whether the line is a rule.
func (im *importer) readRule(p *proxy, l line) bool {
	r := &rule{line: l}
	var words []string
	when, isRule := phases[l.word(0)+" "+l.word(1)]
	if isRule {
		words, r.condition = im.cutCondition(p, l, l.words[2:])
	} else if when, isRule = phases[l.word(0)]; isRule {
		words, r.condition = im.cutCondition(p, l, l.words[1:])
	}
	switch keyword := l.word(0); {
	case isRule:
		if !im.readAction(r, when, words) {
			return true
		}
	case l.word(1) == "inspect-delay":
		im.needless[l.number] = true
		return true
	case keyword == "block":
		_, r.condition = im.cutCondition(p, l, l.words)
		when, r.action, r.status = onRequest, deny, 403
	case keyword == "redirect":
		words, r.condition = im.cutCondition(p, l, l.words[1:])
		when, r.action = onRedirect, answer
		r.redirect, r.lost = im.readRedirect(l, words)
	case keyword == "monitor-uri":
		when, r.action, r.respond = onMonitor, answer, &respond.Config{Status: 200}
		r.condition.anyOf = [][]term{{{acl: &acl{im.readTest(l, []string{"path", l.word(1)})}}}}
	case keyword == "default_backend":
		p.defaultBackend = &rule{line: l, action: useBackend, name: l.word(1)}
		return true
	case keyword == "use_backend":
		_, r.condition = im.cutCondition(p, l, l.words)
		r.action, r.name = useBackend, l.word(1)
		p.rules[onSwitch] = append(p.rules[onSwitch], im.expandMap(r)...)
		return true
	default:
		return false
	}
	p.rules[when] = append(p.rules[when], r)
	return true
}

// expandMap returns a rule for each entry of the map that a use_backend looks its backend up in.
func (im *importer) expandMap(r *rule) (rules []*rule) {
	if !strings.Contains(r.name, "%") {
		return []*rule{r}
	}
	m, entries, err := mapLookup.FindStringSubmatch(r.name), []string(nil), errors.New("the backend's name is computed")
	if m != nil && r.condition.anyOf == nil {
		entries, err = im.readList(m[3])
	}
	if err != nil {
		im.skip(r.line, "%v, so it may be one that keeps somebody out", err)
		return []*rule{{line: r.line, action: unknownGuard, condition: r.condition}}
	}
	for _, entry := range entries {
		words := strings.Fields(entry)
		t := im.readTest(r.line, []string{m[1], "-m", cmp.Or(m[2], "str"), "--", words[0]})
		rules = append(rules, &rule{line: r.line, action: useBackend, name: at(words, 1), condition: condition{anyOf: [][]term{{{acl: &acl{t}}}}}})
	}
	if m[4] != "" {
		rules = append(rules, &rule{line: r.line, action: useBackend, name: m[4]})
	}
	return rules
}

// valueOf returns the word after a keyword.
func valueOf(words []string, keyword string) string {
	if i := slices.Index(words, keyword); i >= 0 {
		return at(words, i+1)
	}
	return ""
}

// readAction reports whether the rule has any effect here.
func (im *importer) readAction(r *rule, when phase, words []string) bool {
	switch verb := at(words, 0); {
	case verb == "allow" || verb == "accept":
		r.action = accept
	case verb == "set-header" || verb == "add-header" || verb == "del-header":
		return im.readHeader(r, when, words)
	case when == onRequest && strings.HasPrefix(verb, "replace-") && strings.EqualFold(at(words, 1), "host"):
		r.action, r.changes = change, ofHost
		im.skip(r.line, "see requestHeaders")
	case harmlessActions.MatchString(verb), verb == "use-service" && at(words, 1) == "prometheus-exporter" && r.condition.anyOf == nil:
		im.skip(r.line, noEquivalent)
		return false
	case when == onResponse:
		r.action = unknownGuard
		im.skip(r.line, "it has no equivalent, and may hold a response back")
	case verb == "use-service" && at(words, 1) == "prometheus-exporter":
		r.action, r.lost = answer, errors.New("the metrics are on the stats port")
	case verb == "deny" || verb == "reject" || verb == "tarpit" || verb == "silent-drop":
		r.action, r.status = deny, 403
		if status := cmp.Or(valueOf(words, "deny_status"), valueOf(words, "status")); isNumber(status, 200, 599) {
			r.status, _ = strconv.Atoi(status)
		}
	case verb == "auth":
		r.action, r.name = challenge, valueOf(words, "realm")
	case verb == "redirect":
		r.action = answer
		r.redirect, r.lost = im.readRedirect(r.line, words[1:])
	case verb == "return":
		r.action = answer
		r.respond, r.lost = readReturn(words[1:])
		r.status = r.respond.Status
	case verb == "set-src":
		r.action, r.changes = change, ofClient
		im.skip(r.line, "see trustedProxies")
	case set("set-path set-pathq set-uri replace-path replace-pathq replace-uri normalize-uri")[verb]:
		if r.action, r.rewrite = rewritePath, readRewrite(words); r.rewrite == nil {
			r.action, r.changes = change, ofPath
			im.skip(r.line, onlyPrefixes)
		}
	default:
		r.action = unknownGuard
		im.skip(r.line, "it has no equivalent, and may keep somebody out")
	}
	return true
}

var (
	formatPart = regexp.MustCompile(`%(?:%|\[[^\]]*\]|[A-Za-z]*)|\$`)
	// arguments may be secrets.
	arguments = regexp.MustCompile(`\(.*\)`)
	// formats are the parts of a log format for which the router has a variable.
	formats = map[string]string{
		"%%": "%", "$": "$$", "%[src]": "${remote_addr}", "%ci": "${remote_addr}", "%[dst_port]": "${server_port}", "%fp": "${server_port}",
		"%[hdr(host)]": "${http_host}", "%[req.hdr(host)]": "${http_host}", "%[method]": "${request_method}", "%HM": "${request_method}",
		"%[pathq]": "${request_uri}", "%[capture.req.uri]": "${request_uri}", "%[url]": "${request_uri}", "%HU": "${request_uri}",
		"%[ssl_fc,iif(https,http)]": "${scheme}",
	}
)

// template turns a log format into the router's form.
func template(format string) (text string, err error) {
	return formatPart.ReplaceAllStringFunc(format, func(part string) string {
		variable, known := formats[strings.Replace(part, "(Host)", "(host)", 1)]
		if !known {
			err = fmt.Errorf("the router has no variable for %.40s", arguments.ReplaceAllString(part, "(...)"))
		}
		return variable
	}), err
}

func (im *importer) readHeader(r *rule, when phase, words []string) bool {
	r.action, r.name = map[string]action{"set-header": setHeader, "add-header": addHeader, "del-header": deleteHeader}[words[0]], at(words, 1)
	isHost := when == onRequest && strings.EqualFold(r.name, "host")
	if r.action == deleteHeader && len(words) > 2 && valueOf(words, "-m") != "str" {
		im.skip(r.line, "headers are removed only by their whole names")
		r.action = unknownGuard
		return when == onRequest
	}
	if _, err := filter.HeaderName(r.name); err != nil && (!isHost || r.action == deleteHeader) {
		im.skip(r.line, "%v", err)
		return false
	}
	var err error
	switch r.value, err = template(at(words, 2)); {
	case r.action == deleteHeader:
	case r.action == addHeader && strings.EqualFold(r.name, "set-cookie"):
		im.skip(r.line, "a header can only be replaced, which would lose the server's cookies")
		return false
	case err != nil && isHost:
		r.action, r.changes = change, ofHost
		im.skip(r.line, "%v", err)
	case err != nil && when == onRequest:
		r.action = deleteHeader
		im.skip(r.line, "%v; the header is removed, so that no client can send it", err)
	case err != nil:
		im.skip(r.line, "%v", err)
		return false
	}
	return true
}

func (im *importer) readRedirect(l line, words []string) (*redirect.Config, error) {
	c := &redirect.Config{}
	var kind, text string
	for i := 0; i < len(words); i++ {
		switch option := words[i]; option {
		case "location", "prefix", "scheme":
			i++
			kind, text = option, at(words, i)
		case "code":
			i++
			c.Status, _ = strconv.Atoi(at(words, i)) // HAProxy takes nothing but a number
		case "set-cookie", "clear-cookie":
			i++
			fallthrough
		default:
			im.skip(l, "%s is left out", option)
		}
	}
	text, err := template(text)
	if rest, cut := strings.CutSuffix(text, "${request_uri}"); cut && kind == "location" {
		kind, text = "prefix", rest
	}
	if scheme, cut := strings.CutSuffix(text, "://${http_host}"); cut && kind == "prefix" {
		kind, text = "scheme", scheme
	}
	switch u, bad := url.Parse(text); {
	case err != nil:
		return nil, err
	case kind == "scheme":
		c.Scheme = text
	case bad != nil || strings.Contains(text, "$") || u.Fragment != "" || kind == "prefix" && u.Path+u.RawQuery != "":
		return nil, errors.New("a redirect leads to a fixed URL, or changes the scheme and the host; see redirect")
	case kind == "location" && u.Path == "":
		u.Path = "/"
		c.To = u.String()
	default:
		c.To = text
	}
	_, err = c.Build(&filter.Site{})
	return c, err
}

func readReturn(words []string) (c *respond.Config, err error) {
	c = &respond.Config{Status: 200, Headers: map[string]string{}}
	for i := 0; i < len(words); i += 2 {
		switch option, value := words[i], at(words, i+1); {
		case option == "status":
			c.Status, _ = strconv.Atoi(value) // HAProxy takes nothing but a number
		case option == "content-type":
			c.Headers["Content-Type"] = value
		case option == "string", option == "lf-string" && !strings.Contains(value, "%"):
			c.Body = value
		case option == "hdr" && !strings.Contains(at(words, i+2), "%"):
			i++
			c.Headers[value] = at(words, i+1)
		default:
			return c, errors.New("a fixed response has only fixed text; see respond")
		}
	}
	_, err = c.Build(&filter.Site{})
	return c, err
}
