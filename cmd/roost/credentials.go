package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/textfile"
)

// credentialFlags say who a command is, and whom it trusts.
func credentialFlags() []cli.Flag {
	file := func(name, usage string) cli.Flag {
		return &cli.StringFlag{Name: name, EnvVars: variable(name), TakesFile: true, Usage: usage}
	}
	return []cli.Flag{
		&cli.StringFlag{Name: "auth", EnvVars: variable("auth"), Usage: "digest credentials, as `USER:PASSWORD`"},
		file("auth-file", "read those from `FILE` instead"),
		&cli.BoolFlag{Name: "secure", EnvVars: variable("secure"), DisableDefaultText: true, Usage: "connect with TLS; any --tls-* flag implies it"},
		file("tls-ca", "trust the authorities in the PEM `FILE`, not the system's"),
		file("tls-cert", "present the certificate in the PEM `FILE`"),
		file("tls-key", "the PEM `FILE` with its key, if that is apart"),
		&cli.StringFlag{Name: "tls-server-name", EnvVars: variable("tls-server-name"), Usage: "the `NAME` in the servers' certificates, if not their hosts"},
	}
}

// readAuthFile makes --auth-file the same as --auth.
func (c *call) readAuthFile() error {
	path := c.String("auth-file")
	if path == "" {
		return nil
	}
	if c.String("auth") != "" {
		return usagef("give --auth (ROOST_AUTH) or --auth-file (ROOST_AUTH_FILE), not both")
	}
	credentials, err := textfile.ReadLine(path)
	if err != nil {
		return fmt.Errorf("reading --auth-file: %w", err)
	}
	return c.Set("auth", credentials)
}

// tls returns nil if the connection is to be plain.
func (c *call) tls() *client.TLS {
	files := client.TLS{CAFile: c.String("tls-ca"), CertFile: c.String("tls-cert"), KeyFile: c.String("tls-key"), ServerName: c.String("tls-server-name")}
	// A flag left empty, as by an unset shell variable, must not mean plain text.
	if files == (client.TLS{}) && !c.Bool("secure") && !c.IsSet("tls-ca") && !c.IsSet("tls-cert") {
		return nil
	}
	return &files
}

// connectAdvice says what to do when no server gave a session, for these reasons.
func (c *call) connectAdvice(reasons string) string {
	switch {
	case strings.Contains(reasons, "tls:") || strings.Contains(reasons, "TLS"):
		return "Check --tls-ca, --tls-cert and --tls-server-name. The server's log says why it refuses a client."
	case c.tls() == nil && strings.Contains(reasons, "hung up"):
		return "A server does that without a quorum, at a connection limit, and on a port that needs TLS (--secure, --tls-ca)."
	case strings.Contains(reasons, "did not answer"):
		return "Something listens there. Check that it is the client port (2181 by default), and not the HTTP or the peer port."
	}
	return "Start one with 'roost serve', or name another with --server or ROOST_SERVER."
}
