package upstream

// Discard drops a final response unread, so that the next Open tries another
// endpoint if there is one.
func (l *Lease) Discard(status int) {
	l.Responded(status)
	l.closeStream()
	l.giveUpMember()
	l.answered, l.responded = false, 0
	l.troubled().retries++
	l.backend.registry.retries.Add(1)
}
