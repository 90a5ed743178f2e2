package payload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// maxAnswer is the most bytes that Nacos's own clients take in a message.
const maxAnswer = 10 << 20

// Conn is a bare client's connection, for tests and benchmarks.
type Conn struct {
	url    string
	conn   *http.ClientConn
	send   *io.PipeWriter
	pushes io.ReadCloser
}

// Dial connects to addr and sets the connection up. It lasts until ctx ends.
func Dial(ctx context.Context, addr string) (_ *Conn, err error) {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	c := &Conn{url: "http://" + addr}
	if c.conn, err = transport.NewClientConn(ctx, "http", addr); err != nil {
		return nil, err
	}
	var rest io.Reader
	rest, c.send = io.Pipe()
	setUp := Message{Type: "ConnectionSetupRequest", Body: []byte("{}")}.Frame()
	response, err := c.post(ctx, StreamPath, io.MultiReader(bytes.NewReader(setUp), rest)) //nolint:bodyclose // It ends with the connection.
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.pushes = response.Body
	return c, nil
}

func (c *Conn) post(ctx context.Context, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/grpc")
	return c.conn.RoundTrip(request)
}

// Call makes one request.
func (c *Conn) Call(ctx context.Context, m Message) (Message, error) {
	response, err := c.post(ctx, UnaryPath, bytes.NewReader(m.Frame()))
	if err != nil {
		return Message{}, err
	}
	defer response.Body.Close()
	answer, err := Read(response.Body, maxAnswer)
	_, _ = io.Copy(io.Discard, response.Body) // the status follows, and is missing if this fails
	if status := response.Trailer.Get("Grpc-Status"); status != "0" {
		return answer, fmt.Errorf("gRPC status %q: %s", status, response.Trailer.Get("Grpc-Message"))
	}
	return answer, err
}

// Next waits for a push.
func (c *Conn) Next() (Message, error) { return Read(c.pushes, maxAnswer) }

// Close drops the connection.
func (c *Conn) Close() error { return errors.Join(c.conn.Close(), c.send.Close()) }
