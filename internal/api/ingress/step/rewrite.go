package step

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/zonerouter/zonerouter/internal/filter"
	"github.com/zonerouter/zonerouter/internal/record"
)

// Target is a parsed rewrite-target.
type Target struct {
	Path Template
	// Query comes before the request's own, which with DropQuery is left out.
	Query     Template
	DropQuery bool
	// Redirect means that it is a URL, to which the client is sent.
	Redirect bool
}

// ParseTarget reads the replacement of nginx's rewrite.
func ParseTarget(text string) (t Target, err error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' }) {
		return t, errors.New("it holds a blank")
	}
	t.Redirect = strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "$scheme")
	text, t.DropQuery = strings.CutSuffix(text, "?")
	path, query, hasQuery := strings.Cut(text, "?")
	if t.Path, err = ParseTemplate(path, true); err == nil && hasQuery {
		t.Query, err = ParseTemplate(query, true)
	}
	return t, err
}

// Rewrite replaces the whole path by a target, with what a pattern captures of it.
type Rewrite struct {
	Pattern *regexp.Regexp
	Target
}

// Describe implements a filter.
func (r *Rewrite) Describe() (name, text string) {
	if r.Redirect {
		return "redirect", "302 to " + r.Path.String()
	}
	return "rewrite", "the path becomes " + r.Path.String()
}

// Phase implements a filter.
func (r *Rewrite) Phase() filter.Phase {
	if r.Redirect {
		return filter.Clean
	}
	return filter.Edit
}

var errClimbs = errors.New("the rewritten path has a dot segment")

// Request implements [filter.Request].
func (r *Rewrite) Request(f *filter.Flow) filter.Outcome {
	var captures []string
	if len(r.Path) > 1 || len(r.Query) > 1 {
		captures = r.Pattern.FindStringSubmatch(normalise(f.Path()))
	}
	path, own, added := r.Path.expand(f, captures, inPath), query(f), r.Query.expand(f, captures, inQuery)
	if r.DropQuery {
		own = ""
	}
	var rest string
	if own != "" || added != "" {
		rest = f.Join("?", added, "&"[:min(1, len(own), len(added))], own)
	}
	if r.Redirect {
		f.Reply.Add("location", f.FieldValue(f.Join(path, rest)))
		return filter.Outcome{Cause: record.CauseRedirect, Status: 302}
	}
	// With /api(.*) and /v1/$1, nginx would turn /api../admin into /v1/../admin.
	if strings.Contains(path, "..") && slices.Contains(strings.Split(path, "/"), "..") {
		return f.Refuse(record.CauseBadRequest, 400, errClimbs)
	}
	if !strings.HasPrefix(path, "/") {
		path = f.Join("/", path)
	}
	f.Request.Target = f.Join(escape(path, inTarget), escape(rest, inTarget))
	return filter.Outcome{}
}
