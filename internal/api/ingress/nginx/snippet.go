package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zonerouter/zonerouter/internal/api/ingress/step"
	"github.com/zonerouter/zonerouter/internal/filter/respond"
	"github.com/zonerouter/zonerouter/internal/table"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// directive is a statement of nginx's configuration. The first word is its name.
type directive struct {
	words   []string
	isBlock bool
	block   []directive
}

const maxSnippet = 16 << 10

var (
	token     = regexp.MustCompile(`^(?s:\s+|#[^\n]*|[;{}]|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?:\$\{\w+\}|[^\s;{}"'\\]|\\.)(?:\$\{\w+\}|[^\s;{\\]|\\.)*)`)
	unescaper = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")
)

// parseSnippet reads directives, of which those at the top may have a block.
func parseSnippet(text string) (top []directive, err error) {
	if len(text) > maxSnippet {
		return nil, fmt.Errorf("a snippet may have %d bytes", maxSnippet)
	}
	var words []string
	into := &top
	for text != "" {
		t := token.FindString(text)
		switch text = text[len(t):]; {
		case t == "":
			return nil, errors.New("a quote is not closed")
		case t[0] == '#' || strings.TrimSpace(t) == "":
		case t == ";" && words != nil:
			*into, words = append(*into, directive{words: words}), nil
		case t == "{" && words != nil && into == &top:
			top, words = append(top, directive{words: words, isBlock: true}), nil
			into = &top[len(top)-1].block
		case t == "}" && words == nil && into != &top:
			into = &top
		case t == ";" || t == "{" || t == "}":
			return nil, fmt.Errorf("a %q is out of place, or blocks are nested", t)
		case t[0] == '"' || t[0] == '\'':
			words = append(words, unescaper.Replace(t[1:len(t)-1]))
		default:
			words = append(words, unescaper.Replace(t))
		}
	}
	if words != nil || into != &top {
		return nil, errors.New("a ; or a } is missing at the end")
	}
	return top, nil
}

// effects is what the directives of one level do.
type effects struct {
	access            step.Access
	request, response []step.Header
	answer            *step.Return
}

// tuning are the directives that mean nothing here.
var tuning = []string{
	"proxy_http_version", "proxy_buffering", "proxy_request_buffering", "proxy_buffer_size", "proxy_buffers", "proxy_busy_buffers_size",
	"client_body_buffer_size", "client_header_buffer_size", "large_client_header_buffers", "proxy_cache_bypass", "server_tokens", "keepalive_timeout",
}

func (e *effects) add(d directive) (err error) {
	name, args := d.words[0], d.words[1:]
	var lines []step.Header
	switch {
	case d.isBlock:
	case slices.Contains(tuning, name):
		return nil
	case (name == "allow" || name == "deny") && len(args) == 1:
		return e.addAccess(name == "allow", args[0])
	case name == "return" && len(args) >= 1 && len(args) <= 2:
		return e.addReturn(args)
	case name == "proxy_set_header" && len(args) == 2:
		// The router passes an upgrade on by itself.
		if !message.EqualFold(args[0], "upgrade") && !message.EqualFold(args[0], "connection") {
			lines, err = parseHeaders(true, args[0]+":"+args[1])
		}
		e.request = append(e.request, lines...)
		return err
	case name == "more_set_input_headers" || name == "more_clear_input_headers":
		lines, err = parseHeaders(true, args...)
		e.request = append(e.request, lines...)
		return err
	case name == "more_set_headers" || name == "more_clear_headers" || name == "proxy_hide_header":
		lines, err = parseHeaders(false, args...)
		e.response = append(e.response, lines...)
		return err
	case name == "add_header" && (len(args) == 2 || len(args) == 3 && args[2] == "always"):
		if lines, err = parseHeaders(false, args[0]+":"+args[1]); err == nil {
			lines[0].Add, lines[0].Successes = true, len(args) == 2
			e.response = append(e.response, lines...)
		}
		return err
	}
	return fmt.Errorf("the directive %.40q is not understood in this form; only those that set headers, deny or return are", name)
}

// parseHeaders reads "Name: value", or a lone name.
func parseHeaders(request bool, lines ...string) (headers []step.Header, err error) {
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ":")
		h := step.Header{Name: "host"}
		if strings.HasPrefix(name, "-") || strings.Contains(name, "*") {
			return nil, fmt.Errorf("%.40q is an option or a wildcard, which is not understood", name)
		} else if !request || !message.EqualFold(name, "host") {
			h.Name, err = headerName(strings.TrimSpace(name))
		}
		if err == nil {
			h.Value, err = step.ParseTemplate(strings.TrimSpace(value), false)
		}
		if err != nil {
			return nil, err
		}
		headers = append(headers, h)
	}
	return headers, nil
}

func (e *effects) addAccess(allow bool, who string) error {
	entry := step.Entry{Allow: allow}
	if who != "all" {
		prefixes, err := parseRanges(who)
		if err != nil || len(prefixes) != 1 {
			return fmt.Errorf("%.60q is not an address or a range", who)
		}
		entry.Prefix = prefixes[0]
	}
	e.access.Entries = append(e.access.Entries, entry)
	return nil
}

func (e *effects) addReturn(args []string) error {
	if len(args) == 1 && strings.Contains(args[0], "://") {
		args = []string{"302", args[0]}
	}
	status, err := strconv.Atoi(args[0])
	if err != nil || status < 200 || status > 599 {
		return fmt.Errorf("%.40q is not a status", args[0])
	}
	text, err := step.ParseTemplate(strings.Join(args[1:], ""), false)
	if e.answer == nil {
		e.answer = &step.Return{Status: status, Text: text}
	}
	return err
}

func (e *effects) filters() (admit, answers, edits []table.Filter) {
	if e.access.Entries != nil {
		admit = append(admit, &e.access)
	}
	if e.answer != nil {
		answers = append(answers, e.answer)
	}
	if e.request != nil {
		edits = append(edits, &step.RequestHeaders{Headers: e.request})
	}
	if e.response != nil {
		edits = append(edits, &step.ResponseHeaders{Headers: e.response})
	}
	return admit, answers, edits
}

// Location is a path of a server-snippet, at which the router itself answers.
type Location struct {
	Path string
	// Without Exact or a Pattern, Path is the start of the request's.
	Exact   bool
	Pattern *regexp.Regexp
	Filters []table.Filter
}

func parseLocation(d directive) (l Location, err error) {
	args := d.words[1:]
	switch modifier := strings.Join(args[:max(len(args)-1, 0)], " "); {
	case len(args) == 0:
		return l, errors.New("a location has no path")
	case modifier == "~" || modifier == "~*":
		l.Pattern, err = Compile(map[string]string{"~*": "(?i)"}[modifier] + args[1])
	case (modifier == "" || modifier == "=" || modifier == "^~") && strings.HasPrefix(args[len(args)-1], "/"):
		l.Exact = modifier == "="
	default:
		return l, fmt.Errorf("the location %.60q is not understood", strings.Join(args, " "))
	}
	var e effects
	for _, inner := range d.block {
		err = cmp.Or(err, e.add(inner))
	}
	admit, answers, edits := e.filters()
	l.Path = args[len(args)-1]
	switch {
	case edits != nil:
	case e.answer != nil && e.answer.Status >= 400 && e.answer.Text.String() == "":
		// As a guard it also holds for other spellings of the path.
		l.Filters = []table.Filter{&respond.Closed{Why: "a server-snippet refuses this path", Status: e.answer.Status}}
	case answers != nil:
		l.Filters = answers
	case slices.Equal(e.access.Entries, []step.Entry{{}}):
		l.Filters = admit
	}
	if err == nil && l.Filters == nil {
		err = fmt.Errorf("the location %.60q does more than deny all or return", l.Path)
	}
	return l, err
}

// snippet visits the directives of an annotation. Any that is not understood closes the Ingress.
func (p *parser) snippet(name string, visit func(directive) error) {
	directives, err := parseSnippet(p.text(name))
	for i := 0; i < len(directives) && err == nil; i++ {
		err = visit(directives[i])
	}
	if err != nil {
		p.close(UnsupportedAnnotation, name, "%v", err)
	}
}

func (p *parser) readSnippets() {
	var host, path effects
	p.snippet("server-snippet", func(d directive) error {
		if d.words[0] != "location" || !d.isBlock {
			return host.add(d)
		}
		l, err := parseLocation(d)
		if err == nil {
			p.Locations = append(p.Locations, l)
		}
		return err
	})
	p.HostFilters = slices.Concat(host.filters())

	p.snippet("configuration-snippet", path.add)
	admit, answers, edits := path.filters()
	p.Admit, p.Answers, p.Edits = append(p.Admit, admit...), append(p.Answers, answers...), append(p.Edits, edits...)
}

func (p *parser) readAuthSnippet(f *ForwardAuth) {
	p.snippet("auth-snippet", func(d directive) error {
		if len(d.words) != 3 || d.words[0] != "proxy_set_header" || d.isBlock {
			return fmt.Errorf("the directive %.40q is not understood; only proxy_set_header is", d.words[0])
		}
		name, err := headerName(d.words[1])
		value, bad := checkValue(d.words[2])
		f.Set.Add(name, value)
		return cmp.Or(err, bad)
	})
}
