"""Lets a task's candidate networks compete, one after another."""
