// Package payload is the one message of Nacos's gRPC protocol, as it travels in
// the body of an HTTP/2 request or response:
//
//	frame     0 (not compressed), a length (4 bytes, big-endian), a Payload
//	Payload   2: Metadata, 3: Any
//	Metadata  3: the body's type, 7: a header (1: name, 2: value), repeated
//	Any       2: the body, in JSON
package payload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

// The protocol's methods.
const (
	UnaryPath  = "/Request/request"
	StreamPath = "/BiRequestStream/requestBiStream"
)

const frameHeader = 5

// The ways in which a frame is refused.
var (
	ErrTooLarge   = errors.New("the message is too large")
	ErrCompressed = errors.New("compressed messages are not supported")
)

// Message is a request or a response.
type Message struct {
	Type  string
	Token string // the header accessToken
	Body  []byte
}

// Read returns the next message, of at most limit bytes, or io.EOF at a clean end.
func Read(r io.Reader, limit int64) (Message, error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Message{}, err
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if header[0] != 0 {
		return Message{}, ErrCompressed
	}
	if size > limit {
		return Message{}, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrTooLarge, size, limit)
	}
	data, err := io.ReadAll(io.LimitReader(r, size)) // a length alone reserves no memory
	if err != nil {
		return Message{}, err
	}
	if int64(len(data)) < size {
		return Message{}, io.ErrUnexpectedEOF
	}
	return decode(data)
}

func decode(data []byte) (m Message, err error) {
	// each calls visit with every length-delimited field, and skips the others.
	each := func(data []byte, visit func(protowire.Number, []byte)) {
		for len(data) > 0 && err == nil {
			number, kind, size := protowire.ConsumeField(data)
			if size < 0 {
				err = fmt.Errorf("the message is no Payload: %w", protowire.ParseError(size))
				return
			}
			if kind == protowire.BytesType {
				_, _, tag := protowire.ConsumeTag(data)
				value, _ := protowire.ConsumeBytes(data[tag:])
				visit(number, value)
			}
			data = data[size:]
		}
	}
	last := func(data []byte, wanted protowire.Number) (found []byte) {
		each(data, func(number protowire.Number, value []byte) {
			if number == wanted {
				found = value
			}
		})
		return found
	}
	each(last(data, 2), func(number protowire.Number, value []byte) {
		if number == 3 {
			m.Type = string(value)
		} else if number == 7 && string(last(value, 1)) == "accessToken" {
			m.Token = string(last(value, 2))
		}
	})
	m.Body = last(last(data, 3), 2)
	return m, err
}

func field(to []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), value)
}

// Frame encodes m.
func (m Message) Frame() []byte {
	metadata := field(nil, 3, []byte(m.Type))
	if m.Token != "" {
		metadata = field(metadata, 7, field(field(nil, 1, []byte("accessToken")), 2, []byte(m.Token)))
	}
	frame := field(make([]byte, frameHeader, len(metadata)+len(m.Body)+32), 2, metadata)
	frame = protowire.AppendTag(frame, 3, protowire.BytesType)
	frame = protowire.AppendVarint(frame, uint64(protowire.SizeTag(2)+protowire.SizeBytes(len(m.Body))))
	frame = field(frame, 2, m.Body)
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-frameHeader))
	return frame
}
