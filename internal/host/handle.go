package host

// Handle carries a Host inside a server.Server, which embeds it. Its one method is
// unexported, so only Of can reach the Host, and programs outside this module cannot.
type Handle struct{ inner Host }

// NewHandle returns the Handle of h.
func NewHandle(h Host) Handle { return Handle{h} }

func (h Handle) unwrap() Host { return h.inner }

// Of returns the Host of a *server.Server.
func Of(server interface{ unwrap() Host }) Host { return server.unwrap() }
