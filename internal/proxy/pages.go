package proxy

import (
	"bytes"
	"fmt"
	"net/http"

	"github.com/zonerouter/zonerouter/internal/wire/http1"
	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Page is a response that the router makes itself.
type Page struct {
	head message.Response
	body []byte
}

// MaxPageSize limits the file of a custom page.
const MaxPageSize = 1 << 20

// ParsePage reads an error file: a whole HTTP response, with CRLF or LF.
func ParsePage(file []byte) (*Page, error) {
	if len(file) > MaxPageSize {
		return nil, fmt.Errorf("the page is larger than %d bytes", MaxPageSize)
	}
	head, body, err := http1.ParseResponse(bytes.Clone(bytes.TrimPrefix(file, []byte("\ufeff"))))
	if err != nil {
		return nil, fmt.Errorf("%w; expected a whole HTTP response: status line, headers, empty line, body", err)
	}
	if head.Status < 200 {
		return nil, fmt.Errorf("status %d is not a final one", head.Status)
	}
	head.Upgrade = ""
	return &Page{*head, body}, nil
}

type customPages struct{ unavailable, notFound *Page }

// SetErrorPages replaces the 503 page, and gives requests with no route a page
// of their own. Either may be nil.
func (s *Server) SetErrorPages(unavailable, notFound *Page) {
	s.pages.Store(&customPages{unavailable, notFound})
}

var (
	noCache     = message.Field{Name: "cache-control", Value: "no-cache"}
	html        = message.Field{Name: "content-type", Value: "text/html"}
	healthyPage = newPage(200, "<html><body><h1>200 OK</h1>\nThe router is running.\n</body></html>\n", html, noCache)
)

func newPage(status int, body string, fields ...message.Field) Page {
	page := Page{head: message.Response{Status: status}, body: []byte(body)}
	page.head.Fields, page.head.Close = fields, status >= 400
	return page
}

// unavailableText is the same for every cause, so that it tells a stranger
// nothing about which routes exist. Monitors look for the heading.
const unavailableText = `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Application is not available</title>
<style>:root{color-scheme:light dark}body{font:1rem/1.5 system-ui,sans-serif;max-width:36rem;margin:15vh auto;padding:0 1rem}</style>
</head>
<body>
<h1>Application is not available</h1>
<p>Nothing can answer at this address right now. Check the address, or try again in a moment.</p>
<p>If you run this application, <code>zonerouter explain</code> with this URL says why.</p>
</body>
</html>
`

var builtinPages = func() map[int]*Page {
	pages := map[int]*Page{503: new(newPage(503, unavailableText, html,
		message.Field{Name: "pragma", Value: "no-cache"},
		message.Field{Name: "cache-control", Value: "private, max-age=0, no-cache, no-store"},
	))}
	for status, text := range map[int]string{
		400: "The request is malformed.",
		401: "This address needs a login.",
		413: "The request's body is too large.",
		404: "There is nothing at this address.",
		403: "This client may not use this address.",
		405: "That method is not supported.",
		408: "The request did not arrive in time.",
		414: "The address is too long.",
		421: "This host needs a connection of its own.",
		422: "The request's transfer coding is not supported.",
		429: "This client has sent too many requests.",
		431: "The request's headers are too large.",
		500: "The router could not complete the message.",
		501: "The request needs something that is not supported.",
		502: "The application sent no valid response.",
		504: "The application did not answer in time.",
		508: "The request is going round in a loop.",
	} {
		body := fmt.Sprintf("<html><body><h1>%d %s</h1>\n%s\n</body></html>\n", status, http.StatusText(status), text)
		pages[status] = new(newPage(status, body, html, noCache))
	}
	// Only CONNECT gets it, and the list is required (RFC 9110, 15.5.6).
	pages[405].head.Fields.Add("allow", "GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS")
	return pages
}()

// builtinPage has no body for a status that it does not know.
func builtinPage(status int) *Page {
	if page := builtinPages[status]; page != nil {
		return page
	}
	return new(newPage(status, ""))
}
