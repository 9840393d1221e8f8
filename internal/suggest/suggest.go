// Package suggest finds the name that a user probably meant.
package suggest

import (
	"math"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxCompared bounds the work spent on a name that came from outside.
const maxCompared = 128

// Nearest returns the valid name that takes the fewest edits to reach from name, ignoring case. The first
// wins a tie. It returns "" only if valid is empty.
func Nearest(name string, valid []string) string {
	name = strings.ToLower(name[:min(len(name), maxCompared)])
	nearest, fewest := "", math.MaxInt
	for _, candidate := range valid {
		if edits := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); edits < fewest {
			nearest, fewest = candidate, edits
		}
	}
	return nearest
}
