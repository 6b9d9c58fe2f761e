# The worker image plus Google's launcher, so that one image both starts the job and runs it.
#   docker build --build-arg WORKER_IMAGE=... --build-arg LAUNCHER_IMAGE=... --tag IMAGE deploy/flex-template
# WORKER_IMAGE is built from ../Dockerfile. LAUNCHER_IMAGE is Google's python311-template-launcher-base.
ARG WORKER_IMAGE
ARG LAUNCHER_IMAGE
FROM ${LAUNCHER_IMAGE} AS launcher

FROM ${WORKER_IMAGE}
COPY --from=launcher /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher
COPY launch.py /template/launch.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py
