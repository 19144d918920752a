package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/batchd/batchd/config"
	"github.com/batchd/batchd/internal/suggest"
	"github.com/batchd/batchd/job"
)

// isFile tells a job file from a job's name, which has neither dots nor slashes.
func isFile(ref string) bool { return strings.ContainsAny(ref, `./\`) }

// nameOf returns the name of the job that a name or a job file stands for.
func nameOf(ref string) (string, error) {
	if !isFile(ref) {
		return ref, nil
	}
	name, _, err := config.Outline(ref)
	return name, wrongJobFile(err)
}

// load returns the job that ref stands for, followed by the child jobs that it needs from its file's folder.
func (a *app) load(ref string) ([]job.Job, error) {
	if !isFile(ref) {
		j, err := a.goJob(ref)
		return []job.Job{j}, err
	}
	var jobs []job.Job
	for paths := []string{filepath.Clean(ref)}; len(jobs) < len(paths); {
		path := paths[len(jobs)]
		j, err := a.loader.Load(path)
		if err != nil {
			return nil, wrongJobFile(err)
		}
		if slices.ContainsFunc(a.goJobs, named(j.Name)) {
			return nil, wrongJobFile(fmt.Errorf("%s: this program has a job named %s already: choose another name", path, j.Name))
		}
		jobs = append(jobs, j)
		children, err := a.childFiles(path)
		if err != nil {
			return nil, wrongJobFile(err)
		}
		for _, child := range children {
			if !slices.Contains(paths, child) {
				paths = append(paths, child)
			}
		}
	}
	return jobs, nil
}

func (a *app) goJob(name string) (job.Job, error) {
	if i := slices.IndexFunc(a.goJobs, named(name)); i >= 0 {
		return a.goJobs[i], nil
	}
	return job.Job{}, wrongCall("%q is not a job file%s: give the file's path, such as %s.yaml", name, suggest.Hint(name, a.goJobNames()), name)
}

// loadAlone is load for a command that has found no service to ask.
func (a *app) loadAlone(ref string) ([]job.Job, error) {
	if !isFile(ref) && !slices.ContainsFunc(a.goJobs, named(ref)) {
		if path := a.findFile(ref); path != "" {
			a.screen.Note("using %s", path)
			ref = path
		}
	}
	jobs, err := a.load(ref)
	if err != nil && !isFile(ref) {
		return nil, fmt.Errorf("no service was found, and %w", err)
	}
	return jobs, err
}

// childFiles returns the files of the jobs that a job file starts. A broken file beside them is no fault.
func (a *app) childFiles(path string) (paths []string, _ error) {
	_, children, err := config.Outline(path)
	children = slices.DeleteFunc(children, func(name string) bool { return slices.ContainsFunc(a.goJobs, named(name)) })
	if err != nil || len(children) == 0 {
		return nil, err
	}
	siblings, err := config.Files(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	files, names := map[string][]string{}, a.goJobNames()
	for _, sibling := range siblings {
		name, _, err := config.Outline(sibling)
		if err != nil { // If it is the child by its file's name, loading it will say what is wrong.
			name = strings.TrimSuffix(filepath.Base(sibling), filepath.Ext(sibling))
		}
		files[name], names = append(files[name], sibling), append(names, name)
	}
	for _, child := range children {
		switch found := files[child]; len(found) {
		case 0:
			return nil, fmt.Errorf("%s: no job file beside it defines its child job %q%s", path, child, suggest.Hint(child, names))
		case 1:
			paths = append(paths, found[0])
		default:
			return nil, fmt.Errorf("%s: its child job %s is defined by %s: rename all but one", path, child, strings.Join(found, " and "))
		}
	}
	return paths, nil
}

func named(name string) func(job.Job) bool { return func(j job.Job) bool { return j.Name == name } }

func (a *app) goJobNames() (names []string) {
	for _, j := range a.goJobs {
		names = append(names, j.Name)
	}
	return names
}

// parseParams reads key=value arguments. Its errors repeat no value, which may be a secret.
func parseParams(args []string) (map[string]string, error) {
	params := map[string]string{}
	for i, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok || key == "" {
			return nil, wrongCall("parameter %d is not key=value, such as day=2026-03-31 (quote one that has spaces)", i+1)
		}
		if _, twice := params[key]; twice {
			return nil, wrongCall("parameter %s is given twice", key)
		}
		params[key] = value
	}
	return params, nil
}
