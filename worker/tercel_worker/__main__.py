from tercel_worker.celery_app import main

main()
