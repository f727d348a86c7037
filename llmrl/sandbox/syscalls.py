"""The system calls of a confined command. It may do far more than a code knob: see confine.py."""

import errno
import fcntl
import os
import socket

from llmrl.sandbox import kernel

# These stay within the process and its children, or Landlock decides on them.
_ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
    open openat creat dup dup2 dup3 pipe pipe2 fcntl ioctl flock fsync fdatasync sync_file_range
    ftruncate fallocate fadvise64 readahead sendfile splice tee copy_file_range memfd_create
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat
    rename renameat renameat2 link linkat symlink symlinkat mknod mknodat
    brk mmap munmap mremap mprotect msync madvise mincore mlock mlock2 munlock mlockall munlockall
    mbind get_mempolicy set_mempolicy membarrier pkey_alloc pkey_free pkey_mprotect map_shadow_stack
    clone fork vfork execve execveat exit exit_group wait4 waitid pidfd_open prctl arch_prctl
    set_tid_address set_robust_list rseq futex futex_waitv restart_syscall setsid setpgid
    getpid getppid gettid getpgid getpgrp getsid getuid geteuid getgid getegid getresuid getresgid
    getgroups setuid setgid setresuid setresgid capget getrlimit setrlimit getrusage getpriority
    getcpu getrandom uname sysinfo sched_yield sched_getaffinity sched_getparam sched_getattr
    sched_getscheduler sched_get_priority_max sched_get_priority_min
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
    signalfd signalfd4 pause alarm getitimer setitimer timer_create timer_settime timer_gettime
    timer_getoverrun timer_delete timerfd_create timerfd_settime timerfd_gettime
    clock_gettime clock_getres gettimeofday time times nanosleep clock_nanosleep
    poll ppoll select pselect6 eventfd eventfd2 epoll_create epoll_create1 epoll_ctl epoll_wait
    epoll_pwait epoll_pwait2 socket socketpair bind listen accept accept4 shutdown
    sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg getsockname getpeername getsockopt setsockopt
"""
# Landlock does not see these, so they could change any file. Copying a file needs them to succeed.
_SKIPPED = """
    chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat futimesat
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
    setpriority sched_setscheduler sched_setparam
"""
_UNSUPPORTED = "getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr"
_SYSTEM_V = "shmget shmat shmdt shmctl semget semop semtimedop semctl"
# The first argument of each is a process.
ON_A_PROCESS = ("kill", "tkill", "tgkill", "prlimit64", "sched_setaffinity")

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of such an argument
_CLONE_NEWUSER, _F_SETOWN_EX = 0x10000000, 15
# FIOSETOWN and SIOCSPGRP aim signals. The others set a file's flags, version and attributes, and
# make it read-only for good.
_IOCTLS = (0x8901, 0x8902, 0x40086602, 0x40087602, 0x401C5820, 0x40806685)


def filters(in_namespaces: bool) -> tuple[bytes, bytes]:
    """The calls that are allowed or left to the broker, and the arguments that are refused.

    Any other call seems not to exist, so that a library falls back on an older one.
    """
    import pyseccomp as seccomp

    calls = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    own = f"{_SYSTEM_V} {' '.join(ON_A_PROCESS)}"
    for action, names in (
        (seccomp.ALLOW, f"{_ALLOWED} {own if in_namespaces else ''}"),
        (seccomp.NOTIFY, f"connect {'' if in_namespaces else ' '.join(ON_A_PROCESS)}"),
        (seccomp.ERRNO(0), _SKIPPED),
        (seccomp.ERRNO(errno.ENOTSUP), _UNSUPPORTED),
        (seccomp.ERRNO(errno.EACCES), "truncate"),
    ):
        for name in names.split():
            if kernel.syscall_number(name) >= 0:
                calls.add_rule(action, name)

    arguments = seccomp.SyscallFilter(seccomp.ALLOW)

    def refuse(name: str, index: int, mask: int, value: int) -> None:
        condition = seccomp.Arg(index, seccomp.MASKED_EQ, mask, value)
        arguments.add_rule(seccomp.ERRNO(errno.EACCES), name, condition)

    for name in ("socket", "socketpair"):
        other_family = seccomp.Arg(0, seccomp.NE, socket.AF_UNIX)
        arguments.add_rule(seccomp.ERRNO(errno.EACCES), name, other_family)
        refuse(name, 1, socket.SOCK_DGRAM, socket.SOCK_DGRAM)  # which sends with no connect
    for name, flags in (("open", 1), ("openat", 2)):
        if kernel.syscall_number(name) >= 0:  # some processors have no `open`
            refuse(name, flags, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC)
            refuse(name, flags, os.O_ACCMODE, os.O_ACCMODE)  # Landlock asks no right for it
    for command in (fcntl.F_SETOWN, _F_SETOWN_EX):
        refuse("fcntl", 1, _INT, command)
    for request in _IOCTLS:
        refuse("ioctl", 1, _INT, request)
    refuse("clone", 0, _CLONE_NEWUSER, _CLONE_NEWUSER)
    return kernel.compiled(calls), kernel.compiled(arguments)
