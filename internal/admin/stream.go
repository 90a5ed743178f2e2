package admin

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/roost/roost/znode"
)

// Backup writes to w a backup of the server's state. After ErrUnanswered, w may
// have part of one.
func (c Client) Backup(ctx context.Context, token string, w io.Writer) error {
	_, err := c.request(ctx, Request{Op: Backup, Token: token}, func(conn net.Conn) error {
		for {
			_ = conn.SetDeadline(time.Now().Add(answerTimeout)) // fails only if the read does
			d, err := readFrame(conn)
			if err != nil {
				return fmt.Errorf("%w: the backup broke off (the server's log may say why): %w", ErrUnanswered, err)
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
