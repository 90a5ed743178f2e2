package supervise

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
)

// Find returns the file that Run would start for a program's name, or an error
// that wraps ErrNotFound or ErrCannotRun.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case err == nil:
		return path, nil
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("%w: %s", ErrNotFound, name)
	}
	return "", fmt.Errorf("%w: %w", ErrCannotRun, err)
}
