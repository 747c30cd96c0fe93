package session

import "golang.org/x/sys/unix"

func describe(info *unix.KinfoProc) Process {
	const stopped, zombie = 4, 5
	return Process{
		PID: int(info.Proc.P_pid), Started: uint64(info.Proc.P_starttime.Nano()),
		parent: int(info.Eproc.Ppid), name: unix.ByteSliceToString(info.Proc.P_comm[:]),
		halted: info.Proc.P_stat == stopped || info.Proc.P_stat == zombie,
	}
}

func find(pid int) (Process, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || pid == 0 {
		return Process{}, false
	}
	return describe(info), true
}

func processes() []Process {
	var all []Process
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range infos {
		all = append(all, describe(&infos[i]))
	}
	return all
}
