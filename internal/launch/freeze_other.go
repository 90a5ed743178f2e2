//go:build !unix

package launch

import (
	"errors"
	"fmt"
	"os"
)

func freeze(*os.Process, bool) error {
	return fmt.Errorf("freezing a process: %w", errors.ErrUnsupported)
}
