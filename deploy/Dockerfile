# From the top of the checkout: docker build -f deploy/Dockerfile -t trialyard .

# Any image with Python 3.11 or later, its venv module and glibc.
ARG BASE_IMAGE=python:3.12-slim
# Where pip runs. To use a private index, add its settings to a copy of the base: none reaches the result.
ARG BUILD_IMAGE=${BASE_IMAGE}

# A stage of its own, so that other changes to pyproject.toml do not install the libraries again.
FROM ${BASE_IMAGE} AS list
# Any of azure, bedrock and vertex, with spaces between: the libraries that sign in to those clouds.
ARG EXTRAS=
COPY pyproject.toml /
RUN python3 -c "import sys, tomllib; project = tomllib.load(open('/pyproject.toml', 'rb'))['project']; \
extras = [one for name in sys.argv[1:] for one in project['optional-dependencies'][name]]; \
print(*project['dependencies'], *extras, sep='\n')" ${EXTRAS} >/wanted

FROM ${BUILD_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements.lock ./
COPY --from=list /wanted /tmp/wanted
# The lock also pins the tools for development, so it is given as constraints.
# What is removed is 90 MB that nothing imports.
RUN python3 -m venv /opt/build \
 && /opt/build/bin/pip install --quiet --constraint requirements.lock hatchling \
 && python3 -m venv --without-pip /opt/trialyard \
 && /opt/build/bin/pip --python /opt/trialyard/bin/python install --quiet --no-compile \
        --constraint requirements.lock --requirement /tmp/wanted \
 && cd /opt/trialyard/lib/python3*/site-packages \
 && rm -rf kubernetes/aio numpy/tests numpy/*/tests \
 && python3 -m compileall -qq -j0 /opt/trialyard/lib
COPY . .
RUN /opt/build/bin/hatchling build --target wheel \
 && /opt/build/bin/pip --python /opt/trialyard/bin/python install --quiet --no-deps --root /ours dist/*.whl

FROM ${BASE_IMAGE}
# Public images ship no bytecode, and a read-only container would compile at every start.
RUN python3 -c "import compileall; compileall.compile_path(maxlevels=9, quiet=2)" \
 && echo 'trialyard:x:10001:10001::/tmp:/sbin/nologin' >>/etc/passwd \
 && echo 'trialyard:x:10001:' >>/etc/group
ENV PATH=/opt/trialyard/bin:${PATH} PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /tmp
EXPOSE 8400
ENTRYPOINT ["trialyard"]
CMD ["--help"]
# Apart, so that a change of our code leaves the large layer as it is.
COPY --from=build /opt/trialyard /opt/trialyard
COPY --from=build /ours/opt/trialyard /opt/trialyard
