package embedded

// rotation hands out jobs one namespace after another, each namespace's in order
// of arrival, so that a busy one delays the rest by one operation at a time.
type rotation struct {
	order []string
	jobs  map[string][]*job
}

func (r *rotation) empty() bool { return len(r.order) == 0 }

func (r *rotation) add(j *job) {
	if r.jobs == nil {
		r.jobs = map[string][]*job{}
	}
	name := j.req.Namespace
	if len(r.jobs[name]) == 0 {
		r.order = append(r.order, name)
	}
	r.jobs[name] = append(r.jobs[name], j)
}

func (r *rotation) next() *job {
	name := r.order[0]
	jobs := r.jobs[name]
	j := jobs[0]
	switch jobs[0] = nil; {
	case len(jobs) == 1:
		delete(r.jobs, name)
		r.order = r.order[:copy(r.order, r.order[1:])]
	default:
		r.jobs[name] = jobs[1:]
		r.order[copy(r.order, r.order[1:])] = name
	}
	return j
}
