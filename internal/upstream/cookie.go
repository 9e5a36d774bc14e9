package upstream

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/zonerouter/zonerouter/internal/table"
)

// cookieValues are the two values by which the stock router's cookie names an
// endpoint, in hexadecimal. They never change once set.
type cookieValues struct {
	// plain is the MD5 of the endpoint's ID.
	plain [32]byte
	// hashed is the XXH64 of the route's default cookie name, the IP and the port.
	hashed [16]byte
}

func (c *cookieValues) set(route table.ID, e *table.Endpoint) {
	sum := md5.Sum([]byte(e.ID))
	hex.Encode(c.plain[:], sum[:])

	sum = md5.Sum([]byte(" " + route.Namespace + ":" + route.Name))
	input := hex.AppendEncode(make([]byte, 0, 52), sum[:])
	input = append(input, e.Addr.Addr().Unmap().AsSlice()...)
	input = binary.BigEndian.AppendUint32(input, uint32(e.Addr.Port()))
	hex.Encode(c.hashed[:], binary.BigEndian.AppendUint64(sum[:0], xxhash.Sum64(input)))
}

func (c *cookieValues) value(hashed bool) string {
	if hashed {
		return unsafe.String(&c.hashed[0], len(c.hashed))
	}
	return unsafe.String(&c.plain[0], len(c.plain))
}

// maxCookieScan is the number of members up to which a scan beats a map.
const maxCookieScan = 8

func indexCookies(members []member) map[string]*member {
	if len(members) <= maxCookieScan {
		return nil
	}
	index := make(map[string]*member, 2*len(members))
	// Backwards, so that the first of two services with one pod wins, as in a scan.
	for i := len(members) - 1; i >= 0; i-- {
		m := &members[i]
		index[m.seat.cookies.value(false)], index[m.seat.cookies.value(true)] = m, m
	}
	return index
}

// memberFor returns the member that a cookie names, or nil.
func (r *roster) memberFor(cookie string) *member {
	if r.byCookie != nil {
		return r.byCookie[cookie]
	}
	hashed := len(cookie) == len(cookieValues{}.hashed)
	for i := range r.members {
		if m := &r.members[i]; m.seat.cookies.value(hashed) == cookie {
			return m
		}
	}
	return nil
}
