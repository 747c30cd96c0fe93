package session

import (
	"os"
	"strconv"
	"strings"
)

func find(pid int) (Process, bool) {
	data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	stat := string(data)
	// The name may hold spaces and brackets of its own.
	open, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[end+1:])
	const state, parent, started = 0, 1, 19
	if err != nil || open < 0 || len(fields) <= started {
		return Process{}, false
	}
	p := Process{PID: pid, name: stat[open+1 : end], halted: strings.ContainsAny(fields[state], "TZX")}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.Started, _ = strconv.ParseUint(fields[started], 10, 64)
	return p, true
}

func processes() []Process {
	var all []Process
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if p, ok := find(pid); ok {
				all = append(all, p)
			}
		}
	}
	return all
}
