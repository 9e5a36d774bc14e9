package http2

import (
	"fmt"

	"golang.org/x/net/http2/hpack"

	"github.com/zonerouter/zonerouter/internal/wire/message"
)

// Section holds a client's header section to this package's rules, for HTTP/3,
// whose rules are the same (RFC 9114, 4.2 and 4.3). Its errors wrap
// [message.ErrMalformed].
type Section struct{ section }

// Begin starts a head, in the memory of fields, or a trailer section.
func (s *Section) Begin(trailers bool, maxHead int, fields message.Fields) {
	s.section = section{kind: requestSection, room: maxHead, fields: fields.Emptied(), length: message.UnknownLength}
	if trailers {
		s.kind = trailerSection
	}
}

// Add takes the next field, and reports whether the section is still valid.
func (s *Section) Add(name, value string) bool {
	s.add(hpack.HeaderField{Name: name, Value: value})
	return s.fault == nil
}

// Request fills r with whatever was understood. If it cannot be served, it
// returns the status to reject it with. Last means that nothing follows the head.
func (s *Section) Request(r *message.Request, last bool) (status int, _ error) {
	s.joinCrumbs()
	switch fault := s.request(r, last); {
	case fault == errHeadTooLarge:
		return 431, fault.plain()
	case fault == errTargetTooLong:
		return 414, fault.plain()
	case fault != nil:
		return 400, fault.plain()
	case r.Method == "CONNECT":
		return 405, errConnect
	}
	return 0, nil
}

// Trailers returns a trailer section.
func (s *Section) Trailers() (message.Fields, error) {
	if s.fault != nil {
		return nil, s.fault.plain()
	}
	return s.fields, nil
}

// Cost returns the memory that the section takes.
func (s *Section) Cost(maxHead int) int { return maxHead - s.room + fieldCost*len(s.fields) }

// plain returns the violation without HTTP/2's name and code.
func (v *violation) plain() error { return fmt.Errorf("%w: %s", message.ErrMalformed, v.reason) }
