package wire

// ConnectRequest is a connection's first frame.
type ConnectRequest struct {
	LastZxid    int64 // the newest change that the client has seen
	Timeout     int32 // milliseconds
	Session     int64 // 0 asks for a new one
	Password    []byte
	HasReadOnly bool // clients before 3.4 leave out the last byte
	ReadOnly    bool // the client would accept a server that has no quorum
}

// Append appends the whole frame.
func (r *ConnectRequest) Append(b []byte) []byte {
	start := len(b)
	b = AppendLong(AppendInt(AppendInt(b, 0), 0), r.LastZxid)
	return appendSession(b, start, ConnectResponse{r.Timeout, r.Session, r.Password, r.HasReadOnly, r.ReadOnly})
}

// ConnectRequest reads a connection's first frame.
func (d *Decoder) ConnectRequest() ConnectRequest {
	d.Int() // the protocol version, which has only ever been 0
	lastZxid := d.Long()
	s := d.session()
	return ConnectRequest{lastZxid, s.Timeout, s.Session, s.Password, s.HasReadOnly, s.ReadOnly}
}

// ConnectResponse answers a ConnectRequest. Timeout 0 and Session 0 mean that
// the session has expired.
type ConnectResponse struct {
	Timeout     int32 // milliseconds
	Session     int64
	Password    []byte
	HasReadOnly bool // must be as in the request
	ReadOnly    bool
}

// Append appends the whole frame.
func (r *ConnectResponse) Append(b []byte) []byte {
	return appendSession(AppendInt(AppendInt(b, 0), 0), len(b), *r)
}

// ConnectResponse reads the answer to a ConnectRequest.
func (d *Decoder) ConnectResponse() ConnectResponse {
	d.Int()
	return d.session()
}

// appendSession ends either handshake frame: they close with the same fields.
func appendSession(b []byte, start int, s ConnectResponse) []byte {
	b = AppendBytes(AppendLong(AppendInt(b, s.Timeout), s.Session), s.Password)
	if s.HasReadOnly {
		b = AppendBool(b, s.ReadOnly)
	}
	return EndFrame(b, start)
}

func (d *Decoder) session() ConnectResponse {
	s := ConnectResponse{Timeout: d.Int(), Session: d.Long(), Password: d.Bytes()}
	if s.HasReadOnly = len(d.rest) > 0; s.HasReadOnly {
		s.ReadOnly = d.Bool()
	}
	return s
}
