// Package textfile reads the small files that operators write by hand, however
// their editors saved them.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	// MaxBytes is far above any real file, and stops a wrong path such as
	// /dev/zero from using up the memory.
	MaxBytes = 1 << 20

	// minSecretBytes keeps out the secrets that are quick to guess.
	minSecretBytes = 16
)

// Read returns a small text file without its byte order mark, with \n
// ending each line.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	b, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	text := string(b)
	switch {
	case err != nil:
		return "", err
	case len(text) > MaxBytes:
		return "", fmt.Errorf("%s is larger than 1 MiB: is it the right file?", path)
	case strings.ContainsRune(text, 0):
		return "", fmt.Errorf("%s is binary or UTF-16: save it as UTF-8 text", path)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff")), nil
}

// ReadLine reads a file of one line, without the white space around it. Its errors
// never quote the text.
func ReadLine(path string) (string, error) {
	text, err := Read(path)
	if text = strings.TrimSpace(text); err == nil && (text == "" || strings.Contains(text, "\n")) {
		return "", fmt.Errorf("%s must hold exactly one line", path)
	}
	return text, err
}

// ReadSecret reads a peer secret or an admin token. White space is no part of
// it, so a copy that was saved with other line endings is the same secret.
func ReadSecret(path string) (string, error) {
	text, err := Read(path)
	if err != nil {
		return "", err
	}
	secret := strings.Join(strings.Fields(text), "")
	if len(secret) < minSecretBytes || strings.ContainsFunc(secret, func(r rune) bool { return r < '!' || r > '~' }) {
		return "", fmt.Errorf("%s must hold at least %d characters of plain ASCII text", path, minSecretBytes)
	}
	return secret, nil
}
