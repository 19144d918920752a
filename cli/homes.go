package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/batchd/batchd/cli/internal/folder"
	"github.com/batchd/batchd/config"
)

// mostHomes bounds the job files and folders that a data folder remembers.
const mostHomes = 100

// homes returns the job files that were run on the data folder and the folders that were served, latest first.
// They are only a convenience, so a note that cannot be read or written is passed over.
func (a *app) homes() []string {
	if homes, _ := folder.Read[[]string](a.folder, folder.Homes); homes != nil && !a.settings.shared() {
		return *homes
	}
	return nil
}

// noteHome lets later commands find the jobs of a file or folder by name, when there is no service to ask.
func (a *app) noteHome(path string) {
	homes := a.homes()
	path, err := filepath.Abs(path)
	if err != nil || a.unlock == nil || slices.Index(homes, path) == 0 {
		return
	}
	homes = slices.Insert(slices.DeleteFunc(homes, func(home string) bool { return home == path }), 0, path)
	_ = folder.Write(a.folder, folder.Homes, homes[:min(len(homes), mostHomes)])
}

// findFile returns the file that a job was last run or served from, or "".
func (a *app) findFile(name string) string {
	for _, home := range a.homes() {
		paths := []string{home}
		if info, err := os.Stat(home); err == nil && info.IsDir() {
			paths, _ = config.Files(home)
		}
		for _, path := range paths {
			// A file that is broken goes by its own name, so that loading it says what is wrong.
			found, _, err := config.Outline(path)
			if found == name || err != nil && strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) == name {
				return path
			}
		}
	}
	return ""
}
