package compile

// set is a set of pointers whose zero value is ready for use. Most hold one
// member, which then costs no map.
type set[T any] struct {
	one  *T
	rest map[*T]struct{}
}

func (s *set[T]) add(v *T) {
	switch _, present := s.rest[v]; {
	case present || s.one == v:
	case s.one == nil:
		s.one = v
	case s.rest == nil:
		s.rest = map[*T]struct{}{v: {}}
	default:
		s.rest[v] = struct{}{}
	}
}

func (s *set[T]) remove(v *T) {
	if s.one == v {
		s.one = nil
	}
	if delete(s.rest, v); len(s.rest) == 0 {
		s.rest = nil
	}
}

func (s *set[T]) has(v *T) bool {
	_, present := s.rest[v]
	return present || s.one == v
}

func (s *set[T]) empty() bool { return s.one == nil && s.rest == nil }

func (s *set[T]) all(yield func(*T) bool) {
	if s.one != nil && !yield(s.one) {
		return
	}
	for v := range s.rest {
		if !yield(v) {
			return
		}
	}
}
