package importer

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"
)

// truth is ordered, so that min is "and" and max is "or".
type truth uint8

const (
	no truth = iota
	maybe
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

// hosts is one name or, with a leading dot, the names below one. Empty, it is all names.
// As part of a class it lacks those that a closer one has.
type hosts string

func (h hosts) isOne() bool { return h != "" && h[0] != '.' }

// paths is one path, or those that start with it. As part of a class it lacks those that a longer one has.
type paths struct {
	text  string
	exact bool
}

// class is requests that a frontend's rules treat alike.
type class struct {
	bind *bind
	host hosts
	path paths
	// client is any one of the class's addresses.
	client netip.Addr
	// login is the userlist that knows the client, if any.
	login string
	// relayed means that the bytes are not read as HTTP.
	relayed bool
	// unknown has a bit for each subject that rules cannot see, or that an earlier one has changed.
	unknown uint16
}

// holds judges a condition. For a guard, no pattern is taken for less than it may match.
func (c *class) holds(cond condition, forGuard bool) truth {
	result := truthOf(cond.anyOf == nil)
	for _, terms := range cond.anyOf {
		all := yes
		for i := 0; i < len(terms) && all != no; i++ {
			one := no
			for _, t := range *terms[i].acl {
				one = max(one, c.passes(t, forGuard && terms[i].negated == cond.unless))
			}
			if terms[i].negated {
				one = yes - one
			}
			all = min(all, one)
		}
		result = max(result, all)
	}
	if cond.unless {
		return yes - result
	}
	return result
}

func (c *class) passes(t *test, strictly bool) truth {
	if c.unknown&(1<<t.subject) != 0 {
		return maybe
	}
	switch t.subject {
	case ofTLSName:
		return min(truthOf(c.bind.ssl), c.host.pass(t, strictly))
	case ofHost, ofHello:
		return c.host.pass(t, strictly)
	case ofPath:
		return c.path.pass(t)
	case ofClient:
		return truthOf(t.clients.Contains(c.client))
	case ofPort:
		return truthOf(slices.Contains(t.patterns, strconv.Itoa(int(c.bind.address.Port))))
	case ofLogin:
		return truthOf(c.login == t.patterns[0])
	case isSecure:
		return truthOf(c.bind.ssl)
	case always, isHello, isHTTP:
		return yes
	case never:
		return no
	}
	return maybe
}

// matches is HAProxy's verdict on one whole text.
func (t *test) matches(text string) bool {
	if t.method == "reg" {
		return slices.ContainsFunc(t.regexps, func(re *regexp.Regexp) bool { return re.MatchString(text) })
	}
	return slices.ContainsFunc(t.patterns, func(pattern string) bool {
		if t.fold {
			text, pattern = strings.ToLower(text), strings.ToLower(pattern)
		}
		switch t.method {
		case "beg":
			return strings.HasPrefix(text, pattern)
		case "end":
			return strings.HasSuffix(text, pattern)
		case "sub":
			return strings.Contains(text, pattern)
		case "dom":
			return strings.Contains("."+strings.ReplaceAll(text, "/", ".")+".", "."+strings.Trim(strings.ReplaceAll(pattern, "/", "."), ".")+".")
		case "dir":
			return strings.Contains("/"+text+"/", "/"+strings.Trim(pattern, "/")+"/")
		}
		return text == pattern
	})
}

func (h hosts) pass(t *test, strictly bool) truth {
	switch {
	case h.isOne():
		return truthOf(t.matches(string(h)))
	case t.method == "str":
		return no
	case t.method != "beg" && t.method != "reg" && h != "" && t.matches(string(h)):
		return yes
	}
	for _, pattern := range t.patterns {
		ownClass := t.method == "end" && strings.HasPrefix(pattern, ".") && isHost(pattern[1:])
		elsewhere := t.method == "end" && !strings.HasSuffix(pattern, string(h))
		takenWhole := !strictly && isDomain(pattern) && (t.method == "beg" || t.method == "end" || t.method == "dom")
		if !ownClass && !elsewhere && !takenWhole {
			return maybe
		}
	}
	return no
}

// literalStart finds the text that all matches of a regular expression start with.
var literalStart = regexp.MustCompile(`^\^(/[\w/~-]*)(?:[^\w/~?*{|-][^|]*)?$`)

func (p paths) pass(t *test) truth {
	switch {
	case p.exact || t.method == "beg":
		return truthOf(t.matches(p.text))
	case t.method == "str":
		return no
	case t.method == "sub" && t.matches(p.text):
		return yes
	}
	for _, pattern := range t.patterns {
		if m := literalStart.FindStringSubmatch(pattern); t.method != "reg" || t.fold || m == nil || !isPath(m[1]) || strings.HasPrefix(p.text, m[1]) {
			return maybe
		}
	}
	return no
}

// divisions are what tells a frontend's classes apart. Each list has the wider before the closer.
type divisions struct {
	hosts   []hosts
	paths   []paths
	clients []*netipx.IPSet
	logins  []string
	// anyCase means that some path is matched in any case.
	anyCase bool
}

// maxClientGroups bounds the groups into which a frontend's lists of addresses divide its clients.
const maxClientGroups = 256

func (im *importer) divide(rules []*rule, relayed bool) (d divisions, err error) {
	names, places := map[hosts]bool{"": true}, map[paths]bool{{text: "/"}: true}
	for _, host := range im.Hosts {
		names[hosts(hostKey(host))] = true
	}
	d.clients = []*netipx.IPSet{everyone}
	for _, r := range rules {
		if r.rewrite != nil && isPath(r.rewrite.from) && !relayed {
			places[paths{text: r.rewrite.from}] = true
		}
		for t := range r.condition.tests {
			switch {
			case t.subject == ofHello && relayed, (t.subject == ofHost || t.subject == ofTLSName) && !relayed:
				t.addHosts(names)
			case t.subject == ofPath && !relayed:
				d.anyCase = d.anyCase || t.fold
				t.addPaths(places)
			case t.subject == ofLogin && !slices.Contains(d.logins, t.patterns[0]):
				d.logins = append(d.logins, t.patterns[0])
			case t.subject == ofClient:
				if d.clients = splitClients(d.clients, t.clients); len(d.clients) > maxClientGroups {
					return d, errTooLarge
				}
			}
		}
	}
	d.hosts = slices.SortedFunc(maps.Keys(names), func(a, b hosts) int {
		if a.isOne() || b.isOne() {
			return cmp.Or(cmp.Compare(truthOf(a.isOne()), truthOf(b.isOne())), cmp.Compare(a, b))
		}
		return cmp.Or(len(a)-len(b), cmp.Compare(a, b))
	})
	d.paths = slices.SortedFunc(maps.Keys(places), func(a, b paths) int {
		return cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(truthOf(a.exact), truthOf(b.exact)))
	})
	return d, nil
}

func (t *test) addHosts(names map[hosts]bool) {
	for _, pattern := range t.patterns {
		if t.method == "str" || t.method != "reg" && isDomain(pattern) {
			names[hosts(pattern)] = true
		}
		if below := strings.TrimPrefix(pattern, "."); (t.method == "end" || t.method == "dom") && (isDomain(below) || isHost(below) && below != pattern) {
			names[hosts("."+below)] = true
		}
	}
}

func (t *test) addPaths(places map[paths]bool) {
	for _, pattern := range t.patterns {
		if m := literalStart.FindStringSubmatch(pattern); t.method == "reg" && m != nil && isPath(m[1]) {
			places[paths{text: m[1]}] = true
		} else if t.method == "str" || t.method == "beg" {
			if places[paths{pattern, t.method == "str"}] = true; t.fold {
				places[paths{strings.ToLower(pattern), t.method == "str"}] = true
			}
		}
	}
}

// splitClients keeps those that no list names in front.
func splitClients(groups []*netipx.IPSet, by *netipx.IPSet) (split []*netipx.IPSet) {
	for _, group := range groups {
		var outside, inside netipx.IPSetBuilder
		outside.AddSet(group)
		outside.RemoveSet(by)
		inside.AddSet(group)
		inside.Intersect(by)
		for _, part := range []*netipx.IPSetBuilder{&outside, &inside} {
			if s, _ := part.IPSet(); len(s.Ranges()) > 0 { // sets hold nothing invalid
				split = append(split, s)
			}
		}
	}
	return split
}
