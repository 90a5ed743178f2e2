package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/roost/roost/znode"
)

// MaxPartBytes is the most that one reply holds of a long answer.
const MaxPartBytes = maxAnswerBytes / 2

// Lifetimes has, by path, the containers and TTL nodes that a subtree held at Zxid,
// as far as the asker may read it.
type Lifetimes struct {
	Zxid  int64                     `json:"zxid"`
	Nodes map[string]znode.Lifetime `json:"nodes"`
}

// Encode returns the list as it travels.
func (l Lifetimes) Encode() []byte { return encode(l) }

// Lifetimes lists those at and below path. A ZooKeeper fails with ErrNotRoost.
func (c Client) Lifetimes(ctx context.Context, path string) (list Lifetimes, err error) {
	// Asked outright, ZooKeeper would log a warning and be left with the session.
	if srvr, _ := c.askWord(ctx, "srvr"); strings.HasPrefix(srvr, "Zookeeper version:") && !strings.Contains(srvr, "-roost-") {
		return list, ErrNotRoost
	}
	var answer bytes.Buffer
	if err = c.stream(ctx, Request{Op: ListLifetimes, Path: path}, &answer); err == nil {
		err = json.Unmarshal(answer.Bytes(), &list)
	}
	return list, err
}

// Backup writes to w a backup of the server's state. After ErrUnanswered, w may
// have part of one.
func (c Client) Backup(ctx context.Context, token string, w io.Writer) error {
	return c.stream(ctx, Request{Op: Backup, Token: token}, w)
}

func (c Client) stream(ctx context.Context, request Request, w io.Writer) error {
	_, err := c.request(ctx, request, func(conn net.Conn) error {
		for {
			_ = conn.SetDeadline(time.Now().Add(answerTimeout)) // fails only if the read does
			d, err := readFrame(conn)
			if err != nil {
				return fmt.Errorf("%w: it broke off (the server's log may say why): %w", ErrUnanswered, err)
			}
			code, part := d.ReplyHeader().Code, d.Bytes()
			if code != znode.OK || d.Failed() {
				return errForeign
			}
			if len(part) == 0 {
				return nil
			}
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
	})
	return err
}
