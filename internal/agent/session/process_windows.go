package session

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func find(pid int) (Process, bool) {
	for _, p := range snapshot() {
		if p.PID == pid {
			return withStart(p), pid != 0
		}
	}
	return Process{}, false
}

func processes() []Process {
	all := snapshot()
	for i, p := range all {
		all[i] = withStart(p)
	}
	return all
}

func snapshot() []Process {
	table, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = windows.CloseHandle(table) }()
	var all []Process
	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err := windows.Process32First(table, &entry); err == nil; err = windows.Process32Next(table, &entry) {
		all = append(all, Process{PID: int(entry.ProcessID), parent: int(entry.ParentProcessID), name: windows.UTF16ToString(entry.ExeFile[:])})
	}
	return all
}

func withStart(p Process) Process {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(p.PID))
	if err != nil {
		return p
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	var created, ended, kernel, user windows.Filetime
	if windows.GetProcessTimes(handle, &created, &ended, &kernel, &user) == nil {
		p.Started = uint64(created.Nanoseconds())
	}
	return p
}
