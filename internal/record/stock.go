package record

// Section is a frontend section of the stock router's HAProxy, by whose name
// metrics and logs know a connection.
type Section uint8

// The sections. Terminated TLS passes through SectionPublicSSL, and then through
// SectionSNI or SectionNoSNI.
const (
	SectionPublic Section = iota
	SectionPublicSSL
	SectionSNI
	SectionNoSNI
	// SectionTCP stands for all raw TCP listeners, which the stock router lacks.
	SectionTCP
	// Sections is how many there are.
	Sections
)

// String returns the section's name.
func (s Section) String() string {
	return [Sections]string{"public", "public_ssl", "fe_sni", "fe_no_sni", "tcp"}[s]
}

// Feeder returns the name of the backend that leads to a TLS section.
func (s Section) Feeder() string {
	return [Sections]string{SectionSNI: "be_sni", SectionNoSNI: "be_no_sni"}[s]
}

// Outer returns the section that accepted the connection.
func (c *Connection) Outer() Section {
	return [...]Section{FrontendHTTP: SectionPublic, FrontendHTTPS: SectionPublicSSL, FrontendTCP: SectionTCP}[c.Frontend]
}

// Inner returns the section that serves the connection's exchanges.
func (c *Connection) Inner() Section {
	switch {
	case !c.Secure:
		return c.Outer()
	case c.SNI == "":
		return SectionNoSNI
	}
	return SectionSNI
}
