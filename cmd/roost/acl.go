package main

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/roost/roost/client"
	"github.com/roost/roost/internal/aclspec"
	"github.com/roost/roost/znode"
)

func aclCommand() *cli.Command {
	return &cli.Command{
		Name:     "acl",
		Category: categoryTree,
		Usage:    "show or change who may do what to a node",
		Description: `An entry is SCHEME:ID:PERMS. The permissions are c and d (create and delete
children), r (read), w (write) and a (admin: change the ACL).

  world:anyone:r       anyone
  auth::cdrwa          whoever --auth or --tls-cert names
  digest:amy:HASH:rw   a user with a password; see 'roost acl digest'
  ip:10.0.0.0/8:r      a network
  x509:CN=amy,O=Co:r   the subject of a client certificate

Children do not inherit their parent's ACL.`,
		CustomHelpTemplate: examples("roost acl get /app", "roost acl set /app auth::cdrwa world:anyone:r --auth amy:hunter2"),
		Subcommands: []*cli.Command{
			{
				Name:               "get",
				Usage:              "print a node's ACL, an entry a line",
				ArgsUsage:          "PATH",
				Flags:              clientFlags(),
				CustomHelpTemplate: examples("roost acl get /app"),
				Action:             sessionAction(getACL),
			},
			{
				Name:        "set",
				Usage:       "replace a node's ACL",
				Description: "Entries are SCHEME:ID:PERMS, apart or joined by commas. See 'roost help acl'.",
				ArgsUsage:   "PATH ENTRY...",
				Flags:       clientFlags(versionFlag("ACL")),
				CustomHelpTemplate: examples(
					"roost acl set /app auth::cdrwa world:anyone:r --auth amy:hunter2",
					"roost acl set /app ip:10.0.0.0/8:cdrwa,world:anyone:r",
				),
				Action: pathAction(setACL),
			},
			{
				Name:               "digest",
				Usage:              "print the SCHEME:ID by which an ACL names a user's password",
				ArgsUsage:          "USER:PASSWORD",
				CustomHelpTemplate: examples(`roost acl set /app auth::cdrwa "$(roost acl digest bob:s3cret):r" --auth amy:hunter2`),
				Action: action(func(c *call) error {
					_, _, err := splitCredentials(c.args[0])
					if err == nil {
						c.out.line(znode.SchemeDigest + ":" + znode.DigestID(c.args[0]))
					}
					return err
				}),
			},
		},
	}
}

func getACL(ctx context.Context, c *call, cl *client.Client, path string) error {
	acl, _, err := cl.ACL(ctx, path)
	if err != nil {
		return err
	}
	var entries []string
	for _, entry := range acl {
		entries = append(entries, aclspec.Format(entry))
	}
	c.list(entries)
	return nil
}

func setACL(c *call, path string) error {
	version, err := c.version()
	if err != nil {
		return err
	}
	acl, err := parseACL(c, c.args[1:])
	if err != nil {
		return err
	}
	return c.session(func(ctx context.Context, cl *client.Client) error {
		_, err := cl.SetACL(ctx, path, acl, version)
		return err
	})
}

// parseACL reads lists of entries, and refuses those that would lock out the
// user whom they are meant to admit.
func parseACL(c *call, lists []string) ([]znode.ACL, error) {
	var acl []znode.ACL
	for _, list := range lists {
		specs := strings.Split(list, ",")
		if strings.HasPrefix(list, znode.SchemeX509+":") { // a subject has commas of its own
			specs = []string{list}
		}
		for _, spec := range specs {
			entry, err := aclspec.Parse(strings.TrimSpace(spec))
			switch {
			case err != nil:
				return nil, usagef("%w", err)
			case entry.Scheme == znode.SchemeAuth && c.String("auth") == "" && c.String("tls-cert") == "":
				return nil, usagef("%s stands for the user that --auth or --tls-cert names, and there is no --auth", spec)
			case entry.Scheme == znode.SchemeDigest && !hasHash(entry.ID):
				return nil, usagef("a digest entry takes the hash of a password, which 'roost acl digest USER:PASSWORD' prints")
			}
			acl = append(acl, entry)
		}
	}
	return acl, nil
}

func hasHash(digestID string) bool {
	const shortest = 20 // bytes, for SHA-1
	_, encoded, _ := strings.Cut(digestID, ":")
	hash, err := base64.StdEncoding.DecodeString(encoded)
	return err == nil && len(hash) >= shortest
}
