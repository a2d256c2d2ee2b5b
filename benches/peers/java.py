"""Fetches and compiles the programs in jobs/, once for each content."""

import hashlib
import re
from dataclasses import dataclass
from functools import cache

from .common import CACHE, CHECKOUT, HERE, call, say

# The packages of the JDK that the engines reflect on.
OPENED = [
    *("java.lang", "java.lang.invoke", "java.lang.reflect", "java.io", "java.net", "java.nio", "java.util"),
    *("java.util.concurrent", "java.util.concurrent.atomic", "sun.nio.ch", "sun.util.calendar"),
]
OPTIONS = [
    "-XX:+UseParallelGC",
    "-XX:-UseDynamicNumberOfCompilerThreads",  # One that ended would take its processor time along.
    "-Dfile.encoding=UTF-8",
    "-Dorg.apache.avro.fastread=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED),
]


@dataclass(frozen=True)
class Program:
    """Files in jobs/. The classes that `main` uses are found beside it."""

    pom: str
    main: str

    def version_of(self, artifact: str) -> str:
        pom = (HERE / "jobs" / self.pom).read_text()
        return str(re.findall(f"<artifactId>{artifact}</artifactId><version>(.*?)<", pom)[0])


@cache
def classpath(program: Program) -> str:
    pom = HERE / "jobs" / program.pom
    content = b"".join(file.read_bytes() for file in [pom, *sorted(pom.parent.glob("*.java"))])
    build = CACHE / "java" / f"{program.main}-{hashlib.sha256(content).hexdigest()[:12]}"
    jars, done = build / "classpath", build / "done"
    if not done.exists():
        say(f"building {program.main} (once)")
        build.mkdir(parents=True, exist_ok=True)
        settings = CHECKOUT / "scripts/sandbox/lib/maven-settings.xml"
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
        call("mvn", "-q", "-B", "-gs", settings, "-f", pom, f"-Dmdep.outputFile={jars}", goal)
        source = pom.with_name(f"{program.main}.java")
        call("javac", "-proc:none", "-d", build, "-cp", jars.read_text(), "-sourcepath", pom.parent, source)
        done.touch()
    return f"{build}:{jars.read_text()}"


def command(program: Program, *options: str) -> list[str]:
    return ["java", *OPTIONS, *options, "-cp", classpath(program), program.main]
