"""What pods and virtual machines are doing, asked through Nodeyard's login. Import it only on use.

A machine's user decides what is printed there, so nothing is taken from it but numbers of a bounded size.
"""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from scheduler_core.model.use import CardUse
from scheduler_core.providers.dialing.kept_logins import run_script
from scheduler_core.providers.host.agent.pulse import EDITOR_HISTORY, MOST_SECONDS, NOTEBOOK_HISTORY
from scheduler_core.providers.host.probe import traffic_bytes
from scheduler_core.providers.protocol import AttemptSpec, Launcher, Meter, ProviderError

AT_ONCE = 32
ANSWER_SECONDS = 12
MOST_BYTES = 64 * 1024
GIB = 2**30
_BEGIN = "exec 2> /dev/null; export LC_ALL=C; echo"
_OF_VM = r"""
read -r _ user nice system _ < /proc/stat && echo "cpu-ms $(((user + nice + system) * 10))"
while read -r name kib _; do
    case $name in MemTotal:) all=$kib ;; MemAvailable:) echo "bytes $(((all - kib) * 1024))" ;; esac
done < /proc/meminfo
"""
# There /proc tells of the whole node. The files are those of cgroup v2, and then of v1.
_OF_POD = r"""
cd /sys/fs/cgroup
while read -r name figure; do [ "$name" = usage_usec ] && echo "cpu-ms $((figure / 1000))"; done < cpu.stat
read -r figure < cpuacct/cpuacct.usage && echo "cpu-ms $((figure / 1000000))"
cat memory.stat memory/memory.stat | while read -r name figure; do
    case $name in anon | shmem | total_rss | total_shmem) echo "bytes $figure" ;; esac
done
"""
# A program that reads a key from a terminal moves its access time.
_OF_PEOPLE = f"""
stat -c %X /dev/pts > /dev/null && echo "now $(date +%s)"
stat -c 'touched %X' /dev/pts/[0-9]*; stat -c 'touched %Y' "$HOME/{NOTEBOOK_HISTORY}"
ls -t "$HOME/{EDITOR_HISTORY}" | {{ read -r saved && stat -c 'touched %Y' "$HOME/{EDITOR_HISTORY}/$saved"; }}
"""
_OF_NETWORK = "cat /proc/net/dev"
_OF_CARDS = """
PATH=$PATH:/usr/local/nvidia/bin
nvidia-smi --query-gpu=utilization.gpu,memory.used,temperature.gpu,power.draw --format=csv,noheader,nounits |
    while read -r card; do echo "card $card"; done
for busy in /sys/class/drm/renderD*/device/gpu_busy_percent; do
    device=${busy%/device/*}
    [ -e "/dev/dri/${device##*/}" ] && read -r percent < "$busy" && read -r bytes < "${busy%/*}/mem_info_vram_used" &&
        echo "card $percent, $((bytes / 1048576)), ,"
done
"""
_END = "echo end"
_NUMBER = re.compile(r"[0-9]{1,18}(\.[0-9]{1,6})?")


def measure_by_login(launcher: Launcher, attempts: Sequence[AttemptSpec], *, in_pods: bool) -> dict[str, Meter]:
    def measure(attempt: AttemptSpec) -> Meter | None:
        own, cards = _OF_POD if in_pods else _OF_VM, _OF_CARDS if attempt.cards else ""
        parts = (_BEGIN, own, _OF_NETWORK, _OF_PEOPLE, cards, _END, "")
        try:
            said = run_script(launcher, attempt, "\n".join(parts), MOST_BYTES, ANSWER_SECONDS)
        except ProviderError:
            return None
        return read_meter(said.decode(errors="replace"), len(attempt.cards))

    with ThreadPoolExecutor(AT_ONCE, thread_name_prefix="measure") as pool:
        meters = zip(attempts, pool.map(measure, attempts), strict=True)
        return {attempt.id: meter for attempt, meter in meters if meter}


def read_meter(said: str, cards_held: int) -> Meter | None:
    lines = [line.partition(" ")[::2] for line in said.splitlines()]
    if ("end", "") not in lines:
        return None

    def figures(name: str) -> list[float]:
        return [figure for key, text in lines if key == name and (figure := _figure(text)) is not None]

    cpu_ms, sizes, now = figures("cpu-ms"), figures("bytes"), figures("now")
    cards = [_card(text) for key, text in lines if key == "card"]
    if len(cards) != cards_held:  # which of them are its own is anybody's guess
        cards = []
    verdicts = [card.is_idle for card in cards]
    return Meter(
        cpu_seconds=cpu_ms[-1] / 1000 if cpu_ms else None,
        memory_used_gib=sum(sizes) / GIB if sizes else None,
        untouched_seconds=min([MOST_SECONDS, *(abs(now[-1] - at) for at in figures("touched"))]) if now else None,
        cards=tuple(cards),
        idle_cards=sum(map(bool, verdicts)) if len(cards) == cards_held and None not in verdicts else None,
        traffic_bytes=traffic_bytes(said),
    )


def _card(text: str) -> CardUse:
    percent, mib, temperature_c, power_w = [*map(_figure, text.split(",")), None, None, None][:4]
    percent = percent if (percent or 0) <= 100 else None
    return CardUse("", percent, None if mib is None else round(mib / 1024, 2), temperature_c, power_w)


def _figure(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text.strip()) else None
