package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/zonerouter/zonerouter/internal/grammar"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// subject is what a test looks at.
type subject uint8

const (
	// opaque is anything that routes cannot tell apart.
	opaque subject = iota
	ofHost
	// ofHello is the server name of a connection that is relayed, and ofTLSName that of one that is not.
	ofHello
	ofTLSName
	ofPath
	ofClient
	ofPort
	ofLogin
	isSecure
	isHello
	isHTTP
	always
	never
)

// test is one line of an ACL.
type test struct {
	subject subject
	// fetch is the sample as written, and why, if set, the reason that it is opaque.
	fetch, why string
	// method is str, beg, end, dom, sub, dir or reg.
	method   string
	patterns []string
	regexps  []*regexp.Regexp
	fold     bool
	clients  *netipx.IPSet
}

// acl holds if any of its tests does.
type acl []*test

type term struct {
	*acl
	negated bool
}

// condition holds if all terms of one of its lists do. An empty one always holds.
type condition struct {
	anyOf  [][]term
	unless bool
}

var (
	subjects = map[string]subject{
		"hdr(host)": ofHost, "req.hdr(host)": ofHost, "req.fhdr(host)": ofHost, "req.ssl_sni": ofHello, "req_ssl_sni": ofHello,
		"ssl_fc_sni": ofTLSName, "path": ofPath, "src": ofClient, "dst_port": ofPort, "ssl_fc": isSecure, "http_auth": ofLogin,
		"req.ssl_hello_type": isHello, "req_ssl_hello_type": isHello, "req.proto_http": isHTTP, "req_proto_http": isHTTP,
		"always_true": always, "always_false": never,
	}
	predefined = map[string][]string{"TRUE": {"always_true"}, "FALSE": {"always_false"}, "LOCALHOST": {"src", "127.0.0.0/8", "::1"}, "HTTP": {"req.proto_http"}}
	sample     = regexp.MustCompile(`^([\w.]+?)(?:_(beg|end|dom|sub|dir|reg))?(?:\(([^)]*)\))?(,.*)?$`)
	// hostConverters do what the router does to every host.
	hostConverters = regexp.MustCompile(`^(,(lower|host_only|(field|word)\(1,:\)))*$`)
	plainRegexp    = regexp.MustCompile(`^\^((?:[\w/~-]|\\[./-])+)(\$|\.\*\$?)?$`)
	hostName       = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

func isHost(name string) bool { return len(name) <= 240 && hostName.MatchString(name) }

// hostKey returns a host as the router compares it.
func hostKey(name string) string { return strings.ToLower(message.WithoutPort(name)) }

func isPath(path string) bool {
	return strings.HasPrefix(path, "/") && message.IsTarget(path) && !strings.ContainsAny(path, "?*") && !strings.HasSuffix(path, "//")
}

func (im *importer) readACL(p *proxy, l line) {
	if p.acls[l.word(1)] == nil {
		p.acls[l.word(1)] = new(acl)
	}
	a := p.acls[l.word(1)]
	*a = append(*a, im.readTest(l, l.words[min(2, len(l.words)):]))
}

func (im *importer) readTest(l line, words []string) *test {
	t := &test{fetch: at(words, 0)}
	if err := im.fillTest(t, l, words); err != nil {
		t.subject, t.why = opaque, err.Error()
	}
	return t
}

var errOpaque = errors.New("")

func (im *importer) fillTest(t *test, l line, words []string) error {
	m := sample.FindStringSubmatch(t.fetch)
	if m == nil {
		return errOpaque
	}
	name, argument, converters := m[1], m[3], m[4]
	if t.method = cmp.Or(m[2], "str"); strings.HasSuffix(name, "hdr") {
		name += "(" + strings.ToLower(argument) + ")"
	}
	if err := im.readPatterns(t, words[1:]); err != nil {
		return err
	}
	if name == "url" && t.method == "beg" {
		name = "path"
	}
	t.subject = subjects[name]
	isName := t.subject == ofHost || t.subject == ofHello || t.subject == ofTLSName
	switch {
	case t.subject == opaque, converters != "" && (!isName || !hostConverters.MatchString(converters)):
		return errOpaque
	case isName:
		return im.fillNames(t, l)
	case t.subject == ofPath:
		return im.fillPaths(t, l)
	case t.subject == ofClient && (t.method == "str" || t.method == "ip"):
		return fillClients(t)
	case t.subject == ofLogin && t.patterns == nil:
		if t.patterns = []string{argument}; im.users[argument] == "" {
			return fmt.Errorf("the userlist %.40q has no user", argument)
		}
	case t.subject == ofPort && t.method == "str" && !slices.ContainsFunc(t.patterns, func(p string) bool { return !isNumber(p, 1, 65535) }):
	case t.subject == isHello && slices.Equal(t.patterns, []string{"1"}):
	case t.subject >= isSecure && t.subject != isHello && t.patterns == nil && t.method == "str":
	default:
		return errOpaque
	}
	return nil
}

func (im *importer) readPatterns(t *test, words []string) error {
	for ; len(words) > 0 && strings.HasPrefix(words[0], "-"); words = words[1:] {
		switch flag := words[0]; {
		case flag == "--":
			t.patterns = append(t.patterns, words[1:]...)
			return nil
		case flag == "-i":
			t.fold = true
		case flag == "-n":
		case flag == "-m" && len(words) > 1:
			t.method, words = words[1], words[1:]
		case flag == "-f" && len(words) > 1:
			entries, err := im.readList(words[1])
			if err != nil {
				return err
			}
			t.patterns, words = append(t.patterns, entries...), words[1:]
		default:
			return errOpaque
		}
	}
	t.patterns = append(t.patterns, words...)
	return nil
}

func fillClients(t *test) (err error) {
	list, skipped := grammar.Allowlist(strings.Join(t.patterns, " "))
	if len(skipped) > 0 {
		return fmt.Errorf("%.40q is no address or range", skipped[0])
	}
	var all netipx.IPSetBuilder
	for i := 0; list != nil && i < len(list.Prefixes); i++ {
		all.AddPrefix(list.Prefixes[i])
	}
	t.clients, err = all.IPSet()
	return err
}

// compile readies a test of text. A regular expression that is only a fixed text becomes one.
func (t *test) compile() error {
	if !set("str beg end dom sub dir reg")[t.method] {
		return errOpaque
	}
	if t.method != "reg" {
		return nil
	}
	if m := plainRegexp.FindStringSubmatch(at(t.patterns, 0)); m != nil && len(t.patterns) == 1 {
		if t.method, t.patterns = "beg", []string{strings.ReplaceAll(m[1], `\`, "")}; m[2] == "$" {
			t.method = "str"
		}
		return nil
	}
	for _, pattern := range t.patterns {
		if t.fold {
			pattern = "(?i)" + pattern
		}
		re, err := regexp.Compile(pattern)
		if err != nil {
			return errOpaque
		}
		t.regexps = append(t.regexps, re)
	}
	return nil
}

func (im *importer) fillNames(t *test, l line) error {
	t.fold = true
	if err := t.compile(); err != nil || t.method == "reg" {
		return err
	}
	written := slices.Clone(t.patterns)
	for i, pattern := range written {
		if name := message.WithoutPort(pattern); name != pattern && !slices.Contains(written, name) {
			im.skip(l, "the port is ignored, so it matches the name on every port")
		}
		pattern = hostKey(pattern)
		switch t.patterns[i] = pattern; {
		case t.method == "str" && !isHost(pattern):
			return fmt.Errorf("%.40q is no host name", pattern)
		case t.method == "str" || !isDomain(pattern):
		case t.method == "beg":
			im.skip(l, "each name is taken as a whole one")
		case t.method == "end" || t.method == "dom":
			im.skip(l, "each name is taken for itself and the names below it")
		}
	}
	return nil
}

// isDomain reports whether a pattern is most likely meant as a whole name.
func isDomain(pattern string) bool { return isHost(pattern) && strings.Contains(pattern, ".") }

func (im *importer) fillPaths(t *test, l line) error {
	if err := t.compile(); err != nil || t.method != "str" && t.method != "beg" {
		return err
	}
	for _, pattern := range t.patterns {
		if !isPath(pattern) {
			return fmt.Errorf("%.40q is no path that a route can have", pattern)
		}
		if t.fold && strings.ToLower(pattern) != strings.ToUpper(pattern) {
			im.skip(l, "-i is left out for routing; guards hold in any case")
		}
	}
	return nil
}

// cutCondition parts a rule's arguments from its if or unless.
func (im *importer) cutCondition(p *proxy, l line, words []string) (arguments []string, c condition) {
	i := slices.IndexFunc(words, func(word string) bool { return word == "if" || word == "unless" })
	if i < 0 {
		return words, c
	}
	c = condition{anyOf: [][]term{nil}, unless: words[i] == "unless"}
	negated := false
	for rest := words[i+1:]; len(rest) > 0; rest = rest[1:] {
		name := strings.TrimLeft(rest[0], "!")
		negated = negated != ((len(rest[0])-len(name))%2 == 1)
		a, end := p.acls[name], slices.Index(rest, "}")
		switch {
		case name == "":
			continue
		case name == "||" || strings.EqualFold(name, "or"):
			c.anyOf = append(c.anyOf, nil)
			continue
		case name == "{" && end > 0:
			a, rest = &acl{im.readTest(l, rest[1:end])}, rest[end:]
		case a == nil && predefined[name] != nil:
			a = &acl{im.readTest(l, predefined[name])}
		case a == nil:
			a = &acl{{fetch: name}}
		}
		last := &c.anyOf[len(c.anyOf)-1]
		*last, negated = append(*last, term{a, negated}), false
	}
	return words[:i], c
}

// tests visits each test, and says whether the rule applies when it fails.
func (c condition) tests(visit func(t *test, negated bool) bool) {
	for _, terms := range c.anyOf {
		for _, term := range terms {
			for _, t := range *term.acl {
				if !visit(t, term.negated != c.unless) {
					return
				}
			}
		}
	}
}

// everyone has all addresses.
var everyone = func() *netipx.IPSet {
	var all netipx.IPSetBuilder
	all.Complement()
	s, _ := all.IPSet() // it holds nothing invalid
	return s
}()
